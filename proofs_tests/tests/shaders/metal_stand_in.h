// The little of Metal that the shaders use, so that a C++ compiler can run their exact text.
#include <stdint.h>
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
static_assert(sizeof(uint) == 4 && sizeof(ulong) == 8, "Metal's widths");
struct uint3 { uint x, y, z; };
namespace metal {
inline uint clz(uint word) { return word ? uint(__builtin_clz(word)) : 32u; }
}
// A host has one address space.
#define device
#define constant
// An address, which takes the type that the shader's signature gives it.
struct Buffer {
  void* address;
  template <typename T> operator T*() const { return static_cast<T*>(address); }
};

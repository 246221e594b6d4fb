// The little of Metal that the shaders use, so that a C++ compiler can run their exact text.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
static_assert(sizeof(uint) == 4 && sizeof(ulong) == 8, "Metal's widths");
struct uint3 { uint x, y, z; };
namespace metal {
inline uint clz(uint word) { return word ? __builtin_clz(word) : 32; }
}

"""Scenes: operations that make their own objects, try one thing on them, and give what they saw.

A scene suits a rule that needs a special class or setting, and that does not depend on the rest of
the state. Its fields are flags and fixed choices, so a check runs every form of it.
"""

from typing import Literal

from nnspec.machine.operations import Op


class Scene(Op):
    """It has no handles, and changes nothing."""


class BeforeInit(Scene):
    """Give a module a slot before `Module.__init__` has run."""

    how: Literal["parameter", "child", "register_parameter", "register_buffer", "add_module"]


class InitAgain(Scene):
    """Call `__init__` again on a module with a parameter, a buffer and a child.

    The result is the names that can still be read, and the keys of its `state_dict`.
    """


class DeepTree(Scene):
    """Act on a chain of 1,100 modules, which is deeper than Python's stack.

    The result is the number of modules in the chain or its copy, and the value of the last one's
    weight. That starts as 1; the load brings a 2. With `doubled`, each child has two names.
    """

    action: Literal["eval", "apply", "double", "parameters", "load", "repr", "deepcopy", "pickle"]
    doubled: bool = False


class LoadExpanded(Scene):
    """Load into a buffer that is `[1]` expanded to two elements, and give its values."""

    values: Literal["own", "equal", "equal in float64", "unequal"]


class LoadOverBuffer(Scene):
    """Load two slots with each other's values, 1 and 2, and give their values.

    Slots and entries reach one `bytearray`, as they would a mapped file, by separate numpy arrays.
    """


class LoadInThread(Scene):
    """Load a 2 into a weight and cast it, in a thread of its own. The result is the weight."""


class NameOfExtraState(Scene):
    """Give a module with extra state a slot called `_extra_state`, and save it.

    The result is whether that is refused, or the checkpoint has both the slot and the state.
    """

    parameter: bool = False


class CastTrainedBuffer(Scene):
    """`double()` on a buffer that requires grad. The result is whether the new one does."""


class LoadReport(Scene):
    """Print what a non-strict load returns, with the key `lost` missing or `stray` unexpected.

    The result is the whole text if no key is either; else those of the two keys that it holds.
    """

    missing: bool = False
    unexpected: bool = False


class FailedLoad(Scene):
    """A load raises after it has changed the `thing` from 1 to 2. The result is its value now.

    Extra state is a list within a list, edited in place; or the same beside a reference to the
    module, whose identity is then part of the result; or absent until the first load; or a number
    that can be set only once. The attribute is a plain one that a hook sets, or displaces with a
    slot. The weight is saved in a graph, and the result is the gradient that the graph then gives.
    """

    thing: Literal[
        "nested state",
        "state with a reference",
        "absent state",
        "state that is set once",
        "attribute",
        "displaced attribute",
        "weight in a graph",
    ]


class InterruptedLoad(Scene):
    """Load six slots up to 150 times, with SIGINT at evenly spaced lines of the Python that runs.

    The result is whether a load ever changed only some, and whether an interrupt was lost.
    """

    hooked: bool = False


class HookMishap(Scene):
    """Run backward through a module that doubles its input and has a full backward hook.

    The hook answers with a gradient of another shape, with a number, or with a gradient though no
    input requires one. Or the output is a dict, or the loss uses a value from inside `forward` and
    not the output. The result is how often the hook ran, and the input's gradient.
    """

    mishap: Literal["other shape", "number", "unwanted", "dict output", "output unused"]


class CallSeveral(Scene):
    """Call a new module on several arguments, with a full backward hook, and run backward.

    It takes `(x, 3, unused)` and gives `(x * weight, 3)`, perhaps as a named tuple. `x` is `[1]`
    and `weight` is `[2]`, in float32; `unused` is `[1, 1]` in float16. The hook logs each
    gradient's dtype and values, and answers with None, its `grad_input`, or only the first of that.
    The result is the output's class name, its second item, and the gradient of `x`.
    """

    named: bool = False
    inputs_require_grad: bool = True
    answer: Literal["none", "same", "short"] = "none"


class UnusedOnDevice(Scene):
    """As `CallSeveral`, on the simulated device. The result is where each input's gradient is."""


class ShallowCopy(Scene):
    """`copy.copy` of a module.

    The result is whether the copy is the module, and whether its parameter, buffer and child are.
    """


class CopySubclass(Scene):
    """Copy a parent whose child has a say in copying, and a lock that cannot be copied.

    The child keeps the number 7 in `__slots__`, and has no lock. Or its `__getstate__` is its
    `__dict__` less the lock. Or the lock is on its own child, and its `__deepcopy__` gives itself.
    Or the caller's memo maps it to itself. The result is whether the copy has the same child, and
    that child's number and weight, which is 1.
    """

    method: Literal["deepcopy", "pickle"]
    say: Literal["__slots__", "__getstate__", "__deepcopy__", "memo"]


class UseUnfilled(Scene):
    """Compute with the storage-free slot `encoder.block.gain`, in `forward` or outside any call.

    First the tree may be cast, or given a load that lacks the slot.
    """

    made_by: Literal["assignment", "register_parameter", "register_buffer"]
    first: Literal["nothing", "cast", "load"] = "nothing"
    in_call: bool = False


class Malformed(Scene):
    """A call whose argument has the wrong form, on a new module or array."""

    call: Literal[
        "to with an unknown keyword",
        "convert with an unknown keyword",
        "convert with a list for non_blocking",
        "init without a spec",
        "init with a row that is no pair",
        "init with a row that has no spec",
        "cast with an unknown rounding",
        "cast of a masked array",
        "cast with another source",
        "cast into a list",
        "cast into another dtype",
        "cast into another shape",
        "cast into a read-only array",
    ]

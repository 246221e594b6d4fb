"""The part of the vocabulary that plays `nnspec.machine.scenes`, with a function for each."""

DEFINITIONS = '''
import contextvars
import itertools
import signal
import sys
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def small_weight(value=1):
    return nn.Parameter(fw.ones(1) * value)


def furnished():
    module = having(nn.Module(), weight=small_weight(), child=nn.Module())
    module.register_buffer("table", fw.ones(1))
    return module


def before_init(how):
    module = nn.Module.__new__(nn.Module)
    value = nn.Module() if how in ("child", "add_module") else small_weight()
    if how in ("parameter", "child"):
        module.slot = value
    else:
        getattr(module, how)("slot", fw.ones(1) if how == "register_buffer" else value)


def init_again():
    module = furnished()
    module.__init__()
    left = [name for name in ("weight", "table", "child") if hasattr(module, name)]
    return left, list(module.state_dict())


def deep_chain(doubled=False):
    module = having(nn.Module(), weight=small_weight())
    for _ in range(1099):
        module = having(nn.Module(), **dict.fromkeys(["next"] + ["again"] * doubled, module))
    return module


def deep_tree(action, doubled):
    root = deep_chain(doubled)
    if action == "load":
        root.load_state_dict({key: value * 2 for key, value in root.state_dict().items()})
    elif action == "apply":
        root.apply(id)
    elif action == "parameters":
        list(root.parameters())
    elif action == "repr":
        repr(root)
    elif action == "deepcopy":
        root = copy.deepcopy(root)
    elif action == "pickle":
        root = pickle.loads(pickle.dumps(root))
    else:
        getattr(root, action)()
    modules = list(root.modules())
    return len(modules), number(modules[-1].weight)


def load_expanded(values):
    module = nn.Module()
    module.register_buffer("table", fw.ones(1).expand([2]))
    dtype = fw.float64 if values == "equal in float64" else fw.float32
    given = {"table": fw.tensor([1, 2 if values == "unequal" else 1], dtype=dtype)}
    module.load_state_dict(module.state_dict() if values == "own" else given)
    return list(map(number, module.table))


def load_over_buffer():
    memory = bytearray(np.array([1, 2], "float32").tobytes())

    def part(at):
        return fw.from_numpy(np.frombuffer(memory, "float32", 1, 4 * at))

    module = having(nn.Module(), a=nn.Parameter(part(0)), b=nn.Parameter(part(1)))
    module.load_state_dict({"a": part(1), "b": part(0)})
    return number(module.a), number(module.b)


@contextmanager
def hearing_ctrl_c():
    """A shell's background job would ignore the signal."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def load_in_thread():
    module = having(nn.Module(), weight=small_weight())
    with hearing_ctrl_c(), ThreadPoolExecutor(1) as thread:
        thread.submit(module.load_state_dict, {"weight": fw.ones(1) * 2}).result()
        thread.submit(module.double).result()
    return number(module.weight)


def name_of_extra_state(parameter):
    module = having(Stateful(), _extra=7)
    try:
        register = module.register_parameter if parameter else module.register_buffer
        register("_extra_state", small_weight() if parameter else fw.ones(1))
        return len(module.state_dict()) == 2
    except (KeyError, RuntimeError, TypeError, ValueError):
        return True


def cast_trained_buffer():
    module = nn.Module()
    module.register_buffer("table", fw.ones(1).requires_grad_())
    return module.double().table.requires_grad


def load_report(missing, unexpected):
    state = dict.fromkeys(["lost"] * (not missing) + ["stray"] * unexpected, fw.ones(1))
    text = repr(having(nn.Module(), lost=small_weight()).load_state_dict(state, strict=False))
    return [key for key in ("lost", "stray") if key in text] or text


def fail_to_load(module, **state):
    try:
        module.load_state_dict({**state, "stray": fw.ones(1)})
    except RuntimeError:
        return module
    raise AssertionError("a strict load took a stray key")


def failed_load(thing):
    class Nested(nn.Module):
        def get_extra_state(self):
            return self.state

        def set_extra_state(self, state):
            self.state[0][:], self.state[1:] = state[0], state[1:]

    class Counting(nn.Module):
        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            given.append(state)
            if thing == "state that is set once" and len(given) > 1:
                raise HookError
            self.count = state

    given = []
    if thing == "nested state":
        return fail_to_load(having(Nested(), state=[[1]]), _extra_state=[[2]]).state[0][0]
    if thing == "state with a reference":
        module = Nested()
        module.state = [[1], module]
        fail_to_load(module, _extra_state=[[2], module])
        return module.state[0][0], module.state[1] is module
    if "state" in thing:
        module = Counting() if thing == "absent state" else having(Counting(), count=1)
        return getattr(fail_to_load(module, _extra_state=2), "count", None)

    module, x = having(nn.Module(), count=1, weight=small_weight()), small_weight()
    y = x * module.weight
    new = small_weight(2) if thing == "displaced attribute" else 2
    module.register_load_state_dict_pre_hook(lambda *_: setattr(module, "count", new))
    fail_to_load(module, weight=fw.ones(1) * 2)
    if thing == "weight in a graph":
        y.sum().backward()
        return number(x.grad)
    return module.count if isinstance(module.count, int) else number(module.count)


def interrupt_at(line, work):
    """Run `work`, with SIGINT at that line. Gives the lines run, and whether the interrupt came."""
    counter, came = itertools.count(1), []

    def count(frame, event, argument):
        if event == "line" and next(counter) == line:
            signal.raise_signal(signal.SIGINT)
        return count

    # Python itself drops an exception that lands in a finalizer.
    dropped, sys.unraisablehook, tracer = sys.unraisablehook, came.append, sys.gettrace()
    with hearing_ctrl_c():
        try:
            sys.settrace(count)
            contextvars.copy_context().run(work)
        except KeyboardInterrupt:
            came.append(True)
        finally:
            sys.settrace(tracer)
            sys.unraisablehook = dropped
    return next(counter) - 1, bool(came)


def interrupted_load(hooked):
    state, torn, lost = {name: fw.ones(1) * 2 for name in "abcdef"}, False, False

    def attempt(line):
        module = having(nn.Module(), **{name: small_weight() for name in state})
        if hooked:
            module.register_load_state_dict_pre_hook(lambda *_: None)
        lines, came = interrupt_at(line, partial(module.load_state_dict, state))
        return lines, came, {number(getattr(module, name)) for name in state}

    attempt(0)  # a first load may run more lines than the rest
    total = attempt(0)[0]
    for line in range(1, total + 1, total // 150 + 1):
        lines, came, values = attempt(line)
        torn, lost = torn or len(values) > 1, lost or (lines >= line and not came)
    return torn, lost


def hook_mishap(mishap):
    class Double(nn.Module):
        def forward(self, x):
            inside.append(x * self.weight)
            return {"y": inside[0]} if mishap == "dict output" else inside[0] * 1

    def hook(module, of_input, of_output):
        calls.append(module)
        answers = {"other shape": (fw.ones(3),), "number": (3,), "unwanted": (fw.ones(1),)}
        return answers.get(mishap)

    module, x, inside, calls = having(Double(), weight=small_weight(2)), fw.ones(1), [], []
    module.register_full_backward_hook(hook)
    x.requires_grad = mishap != "unwanted"
    y = module(x)
    (inside[0] if mishap in ("dict output", "output unused") else y).sum().backward()
    return len(calls), number(x.grad)


def call_several(named, inputs_require_grad, answer):
    class Several(nn.Module):
        def forward(self, x, n, unused):
            output = x * self.weight, n
            return namedtuple("Pair", "y n")(*output) if named else output

    def shown(g):
        return None if g is None else (str(g.dtype).rpartition(".")[2], list(map(number, g)))

    def hook(module, of_input, of_output):
        log.append((list(map(shown, of_input)), list(map(shown, of_output))))
        return {"none": None, "same": of_input, "short": of_input[:1]}[answer]

    module = having(Several(), weight=small_weight(2))
    module.register_full_backward_hook(hook)
    x, unused = fw.ones(1), fw.ones(2, dtype=fw.float16)
    x.requires_grad = unused.requires_grad = inputs_require_grad
    output = module(x, 3, unused)
    output[0].sum().backward()
    return type(output).__name__, output[1], number(x.grad)


def unused_on_device():
    class First(nn.Module):
        def forward(self, x, unused):
            return x * 2

    module, seen = First(), []
    module.register_full_backward_hook(lambda _, of_input, of_output: seen.extend(of_input))
    module(*(fw.ones(1).to("simulated").requires_grad_() for _ in range(2))).sum().backward()
    return [str(gradient.device) for gradient in seen]


def shallow_copy():
    module = furnished()
    twin = copy.copy(module)
    members = (getattr(twin, n) is getattr(module, n) for n in ("weight", "table", "child"))
    return twin is module, *members


class Slotted(nn.Module):
    __slots__ = ("number",)


class LockHolder(nn.Module):
    def __getstate__(self):
        return {name: value for name, value in self.__dict__.items() if name != "lock"}


class NeverCopied(nn.Module):
    def __deepcopy__(self, memo):
        return self


def copy_subclass(method, say):
    kinds = {"__slots__": Slotted, "__getstate__": LockHolder, "__deepcopy__": NeverCopied}
    child = having(kinds.get(say, nn.Module)(), number=7, weight=small_weight(), below=nn.Module())
    if say != "__slots__":
        (child.below if say == "__deepcopy__" else child).lock = threading.Lock()
    parent = having(nn.Module(), child=child)
    if method == "pickle":
        twin = pickle.loads(pickle.dumps(parent))
    else:
        twin = copy.deepcopy(parent, {id(child): child} if say == "memo" else {})
    return twin.child is child, getattr(twin.child, "number", None), number(twin.child.weight)


def use_unfilled(made_by, first, in_call):
    class Model(nn.Module):
        def forward(self):
            return self.encoder.block.gain + 1

    block, slot = nn.Module(), fw.FakeTensor((1,), fw.float32)
    if made_by == "register_buffer":
        block.register_buffer("gain", slot)
    elif made_by == "register_parameter":
        block.register_parameter("gain", nn.Parameter(slot))
    else:
        block.gain = nn.Parameter(slot)
    model = having(Model(), encoder=having(nn.Module(), block=block))
    if first == "cast":
        model.half()
    if first == "load":
        model.load_state_dict({}, strict=False)
    return model() if in_call else block.gain + 1


def malformed(call):
    module, x = having(nn.Module(), weight=small_weight()), np.ones(2, "float32")

    def fill(*rows):
        module.init_weights(init_spec(nn.InitSpec.zeros(), overrides=rows))

    def cast(array=x, **options):
        fw.cast(array, "float16", **options)

    {
        "to with an unknown keyword": lambda: module.to(fw.float16, colour=1),
        "convert with an unknown keyword": lambda: fw.ones(1).to(fw.float16, colour=1),
        "convert with a list for non_blocking": lambda: fw.ones(1).to(fw.float16, [0]),
        "init without a spec": lambda: module.init_weights(7),
        "init with a row that is no pair": lambda: fill(("weight",)),
        "init with a row that has no spec": lambda: fill(("weight", 7)),
        "cast with an unknown rounding": lambda: cast(rounding="sideways"),
        "cast of a masked array": lambda: cast(np.ma.masked_array(x, [True, False])),
        "cast with another source": lambda: cast(source="bfloat16"),
        "cast into a list": lambda: cast(out=[0, 0]),
        "cast into another dtype": lambda: cast(out=np.ones(2, "int16")),
        "cast into another shape": lambda: cast(out=np.ones((1, 2), "float16")),
        "cast into a read-only array": lambda: cast(out=np.frombuffer(bytes(4), "float16")),
    }[call]()
'''

"""The witnesses for containers, BatchNorm, properties, and what hooks and overrides are given."""

from nncheck.programs.format import Program
from nncheck.programs.witnesses.inputs import (
    CHILD,
    FAKE,
    INPUTS,
    LOAD,
    SAVE,
    TREE,
    WEIGHT,
    buffer,
    hook,
    loading,
)
from nnspec.machine import operations as ops

SEQUENCE = (ops.Append("m20", "m1"), ops.Append("m20", "m2"))
LIST = (ops.Append("m21", "m1"), ops.Append("m21", "m2"), ops.Append("m21", "m3"))
DICT = (ops.SetKey("m23", "b", "m1"), ops.SetKey("m23", "a", "m2"))
RECORDED = (WEIGHT, ops.SetAttr("m0", "c", "m13"), ops.SetAttr("m13", "a", "p1"))

WITNESSES: dict[str, Program] = {
    "list.construct": (*LIST, ops.RebuildList("m21", "m30", "iterator")),
    "list.reads": (*LIST, ops.ListItems("m21"), ops.GetItem("m21", -1)),
    "list.bad-index": (*SEQUENCE, ops.GetItem("m20", 2), ops.GetItem("m20", -3)),
    "list.append": SEQUENCE,
    "list.append-keeps-members": (
        *(*SEQUENCE, ops.GetSlice("m20", "m30", 1)),
        ops.Append("m30", "m3"),
    ),
    "list.extend": (*SEQUENCE, LIST[2], ops.Extend("m21", "m20", "iterator")),
    "list.insert": (*SEQUENCE, ops.Insert("m20", -1, "m3")),
    "list.replace": (*SEQUENCE, ops.SetItem("m20", -2, "m3")),
    "list.remove": (*SEQUENCE, ops.DelItem("m20", 0)),
    "list.slice": (*SEQUENCE, ops.GetSlice("m20", "m30", 1)),
    "list.combine": (*SEQUENCE, ops.Concatenate("m20", "m20", "m30"), ops.Repeat("m20", 2, "m31")),
    "list.finds-by-identity": (
        *(ops.Append("m22", "p0"), ops.Append("m22", "p1")),
        *(ops.Index("m22", "p1"), ops.Remove("m22", "p1")),
    ),
    "list.rearrange": (*LIST, *SEQUENCE, ops.Reverse("m21"), ops.SetSlice("m21", "m20", 1, 2)),
    "list.wrong-member": (ops.Append("m21", 7),),
    "list.wraps-tensors": (ops.Append("m22", "t0"), ops.SetItem("m22", 0, "t1")),
    "load.no-warning": (
        *(ops.SetAttr("m1", "a", "p0"), LIST[0], ops.SetAttr("m0", "a", "m21")),
        *(ops.SetKey("m23", "0", "m1"), ops.SetAttr("m0", "b", "m23"), SAVE, LOAD),
    ),
    "dict.construct": (*DICT, ops.RebuildDict("m23", "m30", "dict")),
    "dict.reads": (*DICT, ops.DictItems("m23"), ops.HasKey("m23", "training")),
    "dict.missing-key": (ops.DelKey("m23", "a"),),
    "dict.set": (*DICT, ops.SetKey("m23", "b", "m3")),
    "dict.bad-key": (ops.SetKey("m23", "a.b", "m1"),),
    "dict.remove": (*DICT, ops.PopKey("m23", "b"), ops.Clear("m23")),
    "dict.update": (*DICT, ops.Update("m24", "m23", "container")),
    "call.sequential": (*SEQUENCE, SEQUENCE[0], ops.Call("m20")),
    "norm.slots": (INPUTS["m26"], ops.NewBatchNorm("m30", False, False)),
    "norm.tracks-batches": (ops.CallBatchNorm("m26"), ops.Eval("m26"), ops.CallBatchNorm("m26")),
    "norm.old-checkpoint": (
        *(ops.CallBatchNorm("m26"), ops.StateDict("m26", "c0", "c9")),
        *(ops.DropEntry("c0", "num_batches_tracked"), ops.Load("m26", "c0")),
    ),
    "init.layers-declare": (
        ops.NewLinear("m30", 2, storage_free=True),
        ops.NewBatchNorm("m31", storage_free=True),
    ),
    "to.empty-keeps-ties": (FAKE, ops.SetAttr("m0", "b", "f0"), ops.ToEmpty("m0", "cpu")),
    "route.class-attribute": (
        *(ops.GetAttr("m14", "limit"), ops.SetAttr("m14", "limit", "p0")),
        *(ops.SetAttr("m14", "limit", 0), ops.GetAttr("m14", "limit")),
    ),
    "route.property": (
        *(ops.SetAttr("m14", "alias", 0), ops.GetAttr("m14", "alias")),
        *(ops.SetAttr("m14", "fixed", 0), ops.SetAttr("m14", "alias", "m1")),
    ),
    "route.property-raises": (ops.GetAttr("m14", "broken"), ops.GetAttr("m14", "alias")),
    "hook.arguments": (hook("forward", "inspect", with_kwargs=True), ops.Call("m0", 3)),
    "load.hooks-get-lists": (
        *(SAVE, WEIGHT, CHILD, ops.AddHook("m1", "h0", "load_state_dict_pre", "inspect")),
        ops.Load("m0", "c0", strict=False),
    ),
    "state.pre-hook": (CHILD, ops.AddHook("m1", "h0", "state_dict_pre"), SAVE),
    "state.post-hook": (*TREE, hook("state_dict_post", "replace"), SAVE, *loading(False, a="t0")),
    "copy.keeps-sharing": (
        *(WEIGHT, ops.View("p0", "t9"), buffer("b", "t9")),
        ops.Copy("m0", "m30"),
    ),
    "load.override-arguments": (*RECORDED, SAVE, LOAD),
    "state.override-arguments": (*RECORDED, ops.StateDict("m0", "c0", keep_vars=True)),
}

# For a profile whose `to_empty` gives storage only to what is on the meta device.
ON_META: dict[str, Program] = {
    "to.empty-keeps-ties": (
        ops.NewModule("m0"),
        ops.NewTensor("f0", "float32", (1,), (0x3F800000,), True, True, "meta"),
        *(ops.SetAttr("m0", name, "f0") for name in "ab"),
        ops.ToEmpty("m0", "cpu"),
    )
}

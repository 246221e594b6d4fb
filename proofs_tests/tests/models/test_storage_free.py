import nnimpl
from nncheck.models import check_model


def found(report):
    return {(f.check, f.path): f.problem for f in report.storage_free}


def test_a_plain_model_can_be_built_without_storage(fw, kit):
    report = kit.report(lambda s, x: s.norm(x), lambda s: setattr(s, "norm", fw.nn.BatchNorm1d(4)))
    assert report.sound and not report.storage_free and "meta-assign" in report.checks


def test_ties_that_split_are_named_and_do_not_fail_the_model(fw):
    def factory():
        model = fw.nn.Sequential(fw.nn.Embedding(4, 4), fw.nn.Linear(4, 4))
        model[1].weight = model[0].weight
        return model

    split = set() if fw is nnimpl else {("meta-to-empty", "1.weight"), ("meta-assign", "1.weight")}
    assert found(check_model(factory)).keys() == split


def test_unsaved_buffers_hold_garbage_or_stay_empty(torch):
    def factory():
        model = torch.nn.Linear(2, 2)
        model.register_buffer("zeros", torch.zeros(3), persistent=False)
        model.register_buffer("positions", torch.arange(3), persistent=False)
        return model

    report = check_model(factory)
    assert len(report.storage_free) == 4 and "4 only when built without storage" in str(report)
    for name in ("zeros", "positions"):
        assert found(report)["meta-to-empty", name].startswith("holds garbage")
        assert found(report)["meta-assign", name].startswith("stays empty")
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_buffer_that_the_model_makes_again_is_not_garbage(torch):
    class Model(torch.nn.Linear):
        def __init__(self):
            super().__init__(2, 2)
            self.register_buffer("table", torch.arange(3.0), persistent=False)

        def to_empty(self, **options):
            super().to_empty(**options).table.copy_(torch.arange(3.0))
            return self

    assert found(check_model(Model)).keys() == {("meta-assign", "table")}


def test_a_buffer_made_from_a_weight_stays_empty_in_nnimpl():
    def factory():
        model = nnimpl.nn.Linear(2, 2)
        like = nnimpl.FakeTensor(2) if model.bias.is_fake else nnimpl.ones(2)
        model.register_buffer("mask", like, persistent=False)
        return model

    assert found(check_model(factory)).keys() == {
        ("meta-to-empty", "mask"),
        ("meta-assign", "mask"),
    }


def test_a_constructor_that_reads_values_is_reported_once(fw, kit):
    report = kit.report(lambda s, x: x, lambda self: fw.nn.Linear(1, 1).bias.item())
    (finding,) = report.storage_free
    assert finding.path == "layer"
    assert report.sound and "cannot be built without storage" in finding.problem

"""Programs that lose nothing, though each does something that a lost weight also takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.external

GPT2 = """
        import transformers
        config = transformers.GPT2Config(
            n_layer=1, n_embd=8, n_head=2, vocab_size=32, n_positions=8, eos_token_id=0,
            bos_token_id=0, pad_token_id=0)
        transformers.GPT2LMHeadModel(config).save_pretrained("gpt2")
        ids = torch.arange(1, 9).reshape(2, 4)
"""
SOUND = {
    "transformers' Trainer, saved and resumed": GPT2
    + """
        def trainer(steps):
            options = transformers.TrainingArguments(
                "out", max_steps=steps, save_steps=1, use_cpu=True, disable_tqdm=True)
            model = transformers.GPT2LMHeadModel.from_pretrained("gpt2")
            rows = [{"input_ids": row, "labels": row} for row in ids]
            return transformers.Trainer(model, options, train_dataset=rows)
        trainer(1).train()
        trainer(2).train(resume_from_checkpoint=True)
    """,
    "a PEFT fine-tuning, saved, loaded and merged": GPT2
    + """
        import peft
        base = lambda: transformers.GPT2LMHeadModel.from_pretrained("gpt2")
        m = peft.get_peft_model(base(), peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
        opt = sgd(m); m(input_ids=ids, labels=ids).loss.backward(); opt.step()
        m.save_pretrained("adapter")
        peft.PeftModel.from_pretrained(base(), "adapter").merge_and_unload()(ids)
    """,
    "Accelerate's big-model loading, with offloading": GPT2
    + """
        import accelerate
        for blocks in "cpu", "disk":
            with accelerate.init_empty_weights():
                m = transformers.GPT2LMHeadModel(config)
            m.tie_weights()
            places = {f"transformer.{name}": "cpu" for name in ("wte", "wpe", "drop", "ln_f")}
            places |= {"lm_head": "cpu", "transformer.h": blocks}
            m = accelerate.load_checkpoint_and_dispatch(m, "gpt2", places, offload_folder="off")
            m(ids)
    """,
    "a new head, new tokens and generation": GPT2
    + """
        transformers.GPT2ForSequenceClassification.from_pretrained("gpt2")(ids)
        m = transformers.GPT2LMHeadModel.from_pretrained("gpt2", dtype=torch.bfloat16)
        m.resize_token_embeddings(40, mean_resizing=False)
        m.generate(ids, max_new_tokens=2)
    """,
    "Accelerate's training state": """
        import accelerate
        accelerator, m = accelerate.Accelerator(cpu=True), tied()
        m, opt = accelerator.prepare(m, sgd(m))
        train(m, opt); accelerator.save_state("state"); train(m, opt)
        accelerator.load_state("state"); train(m, opt)
    """,
    "Lightning": """
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__(); self.net = tied()
            def training_step(self, batch): return self.net(batch).sum()
            def configure_optimizers(self): return sgd(self)
        def fit(epochs, **options):
            trainer = lightning.Trainer(
                max_epochs=epochs, accelerator="cpu", logger=False, enable_progress_bar=False)
            trainer.fit(Task(), torch.utils.data.DataLoader(x), **options)
            return trainer.checkpoint_callback.best_model_path
        Task.load_from_checkpoint(fit(2, ckpt_path=fit(1))).net(x)
    """,
    "an EMA, in three idioms": """
        m = net(); opt = sgd(m); ema, other = copy.deepcopy(m), net()
        averaged = torch.optim.swa_utils.AveragedModel(m)
        for _ in range(3):
            train(m, opt); averaged.update_parameters(m)
            for mean, now in zip(ema.state_dict().values(), m.state_dict().values()):
                mean.copy_(0.9 * mean + 0.1 * now)
            state = other.state_dict()
            for key, now in m.state_dict().items():
                state[key].mul_(0.9).add_(now, alpha=0.1)
            other.load_state_dict(state); ema(x); other(x); averaged(x)
        torch.save(ema.state_dict(), "ema.pt")
    """,
    "a GAN": """
        g, d = tied(), net(); nn.utils.spectral_norm(d[0])
        for m in g, d:
            m.apply(lambda layer: isinstance(layer, nn.Linear) and nn.init.zeros_(layer.bias))
        g_opt, d_opt = sgd(g), sgd(d)
        for _ in range(2):
            d_opt.zero_grad(); d(g(x).detach()).sum().backward(); d_opt.step()
            d.requires_grad_(False); g_opt.zero_grad(); d(g(x)).sum().backward(); g_opt.step()
            d.requires_grad_(True)
    """,
    "fine-tuning a new head on a frozen trunk": """
        m = net(); m.load_state_dict(torch.load(FILE)); m.requires_grad_(False)
        m[3] = nn.Linear(8, 5); nn.init.xavier_uniform_(m[3].weight)
        train(m, sgd(m[3]))
    """,
    "a pretrained model, then a resumed one": """
        m = net(); m.load_state_dict(torch.load(FILE)); opt = torch.optim.Adam(m.parameters())
        train(m, opt); torch.save({"model": m.state_dict(), "opt": opt.state_dict()}, "last.pt")
        m = net(); m.load_state_dict(torch.load(FILE)); opt = torch.optim.Adam(m.parameters())
        last = torch.load("last.pt"); m.load_state_dict(last["model"])
        opt.load_state_dict(last["opt"]); train(m, opt)
    """,
    "shards, loaded one by one": """
        m = net()
        for key, value in torch.load(FILE).items():
            m.load_state_dict({key: value}, strict=False)
        m(x)
    """,
    "a target network": """
        m, target = net(), net(); opt = sgd(m)
        for _ in range(3):
            train(m, opt); target.load_state_dict(m.state_dict()); target(x)
    """,
    "meta, a dry run, and then filling": """
        with torch.device("meta"):
            m = net(); m(torch.ones(1, 4))
        m.to_empty(device="cpu")
        for layer in m[0], m[2], m[3]:
            layer.reset_parameters()
        m(x); nn.utils.skip_init(nn.Linear, 4, 4)
    """,
    "lazy layers": """
        m = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d()); opt = sgd(m); train(m, opt)
        other = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d())
        other.load_state_dict(m.state_dict()); other(x)
    """,
    "pruning and parametrizations": """
        from torch.nn.utils import parametrizations, prune
        m = net(); m.load_state_dict(torch.load(FILE)); opt = sgd(m)
        prune.l1_unstructured(m[0], "weight", 0.5); parametrizations.spectral_norm(m[2])
        train(m, opt); prune.remove(m[0], "weight"); train(m, opt)
    """,
    "master weights, and swapped tensors": """
        m = net(); masters = [p.detach().clone().requires_grad_() for p in m.parameters()]
        opt = torch.optim.SGD(masters)
        torch.__future__.set_swap_module_params_on_conversion(True)
        try:
            m.bfloat16()(x.bfloat16()); m.load_state_dict(net().state_dict())
        finally:
            torch.__future__.set_swap_module_params_on_conversion(False)
        opt.step()
    """,
    "functional calls, and gradient checkpointing": """
        from torch.utils.checkpoint import checkpoint
        m = tied(); opt = sgd(m)
        loss = lambda weights, row: torch.func.functional_call(m, weights, row).sum()
        torch.vmap(torch.func.grad(loss), (None, 0))(dict(m.named_parameters()), x)
        checkpoint(m[0], x, use_reentrant=False).sum().backward(); opt.step(); train(m, opt)
    """,
    "compiling, scripting and tracing": """
        m = net(); opt = sgd(m)
        train(torch.compile(m, backend="eager", fullgraph=True), opt)
        torch.compile(lambda: m(x), backend="eager", fullgraph=True)()
        torch.jit.script(m).eval()(x); torch.jit.trace(m, x)(x); torch.fx.symbolic_trace(m)(x)
    """,
    "quantisation, and a sparse buffer": """
        m = net(); m.register_buffer("graph", torch.eye(3).to_sparse())
        q = torch.ao.quantization.quantize_dynamic(m); q(x); q.load_state_dict(q.state_dict()); q(x)
    """,
    "a recurrent net and a transformer, saved whole": """
        m = nn.ModuleList([nn.LSTM(4, 4), nn.TransformerEncoderLayer(4, 2, 8)]).double()
        torch.save(m, "whole.pt"); m = torch.load("whole.pt", weights_only=False); opt = sgd(m)
        m[1](m[0](x.double())[0]).sum().backward(); opt.step()
    """,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_program_gives_no_finding(watch, name):
    ran, report, found = watch(SOUND[name])
    assert (ran.status, found) == (0, []), ran.err
    assert report["models"]


# Gloo's threads end only when nothing holds their group, and one that lives on can abort Python's
# exit. So the model is freed first, and `torch.distributed.nn` is imported before there is a group:
# DDP would import it later, and its default arguments would then keep the group.
DDP = """
import gc, os, sys, time, torch, torch.distributed.nn
from torch import distributed, nn

def trained_state():
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
    optimizer = torch.optim.SGD(model.parameters())
    model(torch.randn(3, 4)).sum().backward()
    optimizer.step()
    return model.state_dict()

def main(rank):
    method = "file://" + os.path.abspath("group")
    distributed.init_process_group("gloo", method, rank=rank, world_size=2)
    state = trained_state()
    gc.collect()
    distributed.destroy_process_group()
    if rank == 1 and "faulty" in sys.argv:
        other = nn.Linear(4, 4)
        other.load_state_dict(state, strict=False)
        other(torch.ones(4))
    elif "faulty" in sys.argv:
        time.sleep(3)

if __name__ == "__main__":
    if "RANK" in os.environ:
        main(int(os.environ["RANK"]))
    else:
        torch.multiprocessing.spawn(main, nprocs=2)
"""
NNSPEC = (sys.executable, "-c", "from nncheck.cli.main import main; main()")


def run_ddp(folder, *command):
    (folder / "ddp.py").write_text(DDP)
    env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_two_spawned_processes_of_ddp_give_no_finding(tmp_path):
    ran = run_ddp(tmp_path, *NNSPEC, "watch", "ddp.py")
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("DistributedDataParallel, first") == 2, ran.stderr


def test_under_torchrun_each_rank_reports_and_a_finding_stops_no_other(tmp_path):
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    watching = "watch --json report.json ddp.py faulty"
    ran = run_ddp(
        tmp_path, sys.executable, *launcher.split(), "--no-python", *NNSPEC, *watching.split()
    )
    reports = [json.loads(Path(tmp_path, f"report.rank{n}.json").read_text()) for n in (0, 1)]
    assert [[f["kind"] for f in report["findings"]] for report in reports] == [[], ["not loaded"]]
    assert ran.returncode and "ddp.py, rank 0: no findings" in ran.stderr

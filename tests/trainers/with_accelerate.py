import torch
from accelerate import Accelerator
from common import EPOCHS, OUT, STEPS, evaluation, report, training

import feedline as fl

early = training()


def fit(folder, resumed=0, skips=False, loader=None, **options):
    accelerator, loader, seen = Accelerator(cpu=True), loader or training(**options), []
    model, loader = accelerator.prepare(torch.nn.Linear(2, 1), loader)
    accelerator.register_for_checkpointing(loader)
    if skips:
        loader.set_epoch(resumed // STEPS)
    elif resumed:
        accelerator.load_state(folder / str(resumed))
    for _ in range(loader.epoch, EPOCHS):
        first = skips and not seen
        for batch in accelerator.skip_first_batches(loader, resumed % STEPS) if first else loader:
            batch = batch.to(accelerator.device)
            assert batch.indices.tolist() == batch["x"][:, 0].tolist()
            accelerator.backward(model(batch["x"]).mean())
            seen.append(batch["x"].tolist())
            if not resumed:
                accelerator.save_state(folder / str(len(seen)))
    accelerator.wait_for_everyone()
    return seen


accelerator, seen = Accelerator(cpu=True), {}
for name, options in {"epochs": {}, "steps": {"steps": 4, "order": "global"}}.items():
    seen[name] = {0: fit(OUT / name, loader=None if options else early, **options)}
    seen[name] |= {step: fit(OUT / name, step, **options) for step in (6, 8)}
    seen[name][5] = fit(OUT / name, 5, skips=True, **options)
padded, short = evaluation(order="global", last="pad"), evaluation(order="global")
results = [
    torch.cat([accelerator.gather_for_metrics(batch["x"][:, 0]) for batch in padded]).tolist(),
    torch.cat([short.gather(batch, batch["x"][:, 0]) for batch in short]).tolist(),
]
if accelerator.num_processes > 1:  # As with tensor parallelism over all ranks.
    group, _ = torch.distributed.new_subgroups(1)
    whole = fl.Loader(short.data, 4, process_group=group)
    results.append([index for batch in whole for index in batch.indices.tolist()])
report(accelerator.process_index, runs=seen, results=results)

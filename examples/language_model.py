"""Trains a small language model on a mix of two texts, and resumes where it was stopped.

    python examples/language_model.py --checkpoint run.pt
    torchrun --nproc-per-node 2 examples/language_model.py a.txt b.jsonl --checkpoint run.pt

Without files it makes up some sums and rhymes. Stop it, and start it again with any number of
processes that divides the global batch: each step gets the tokens that it would have had.
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
import transformers

import feedline as fl

TOKENIZER, VOCABULARY, EOS = "openai-community/gpt2", 50_257, 50_256


def texts(path: str) -> tuple[fl.Dataset, str]:
    """A file's samples, and a template that joins their columns of text."""
    data = fl.open(path, by="paragraph") if path.endswith(".txt") else fl.open(path)
    names = [name for name, column in data.schema.items() if column.kind == "text"]
    return data, "\n".join(f"{{{name}}}" for name in names)


def synthetic_texts() -> list[tuple[fl.Dataset, str]]:
    sums = [f"{a} plus {b} is {a + b}." for a in range(40) for b in range(40)]
    rhymes = [f"The {a}at sat on the {b}at." for a in "bcr" for b in "hm"] * 100
    return [(fl.open({"text": lines}), "text") for lines in (sums, rhymes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="text or JSON Lines")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--global-batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--stop-after", type=int, help="stop after so many steps of this run")
    parser.add_argument("--trace", help="write each step's tokens to TRACE.<rank>")
    options = parser.parse_args()

    given = list(map(texts, options.files)) or synthetic_texts()
    tokens = [fl.text.tokenize(data, TOKENIZER, column) for data, column in given]
    parts = {str(n): fl.text.pack(own, options.length, eos=EOS) for n, own in enumerate(tokens)}
    data = fl.mix(parts, weights=dict.fromkeys(parts, 1))

    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    size = options.global_batch // (dist.get_world_size() if dist.is_initialized() else 1)
    loader = fl.Loader(data, size, shuffle=True, steps=options.steps, order="global", to="torch")

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=2, tie_word_embeddings=True, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    saved = {"model": model, "optimizer": optimizer, "loader": loader}
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint).items():
            saved[name].load_state_dict(state)
    network = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for step, batch in enumerate(loader if loader.epoch == 0 else (), 1):
        ids, positions = batch["input_ids"], batch["position_ids"]
        if options.trace:
            with open(f"{options.trace}.{loader.rank}", "a") as log:
                print(json.dumps(ids.tolist()), file=log)
        # Nothing predicts padding, or a document's first token, and both have the position 0.
        labels = ids.masked_fill(positions == 0, -100)
        loss = network(ids, position_ids=positions, labels=labels, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        stops = step == options.stop_after
        if loader.rank == 0 and (step == 1 or step % 50 == 0 or stops or loader_is_done(loader)):
            print(f"loss {loss.item():.3f}")
            draft = options.checkpoint.with_suffix(".tmp")
            torch.save({name: part.state_dict() for name, part in saved.items()}, draft)
            draft.replace(options.checkpoint)
        if stops:
            break
    if dist.is_initialized():
        dist.destroy_process_group()


def loader_is_done(loader: fl.Loader) -> bool:
    """A state that is saved after a loop's last batch starts the next loop."""
    return bool(loader.state_dict()["epoch"])


if __name__ == "__main__":
    main()

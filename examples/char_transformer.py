"""Train a small transformer to predict the next character of a UTF-8 text file, and then let it write.

python examples/char_transformer.py README.md --device cpu
"""

import argparse
from pathlib import Path

import rushlight as torch
from rushlight import Tensor, nn


class CharTransformer(nn.Module):
    def __init__(self, characters: int, context: int, width: int, layers: int, heads: int = 4) -> None:
        super().__init__()
        self.context = context
        self.tokens = nn.Embedding(characters, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, device=tokens.device)
        hidden = self.tokens(tokens) + self.positions.weight[:length]
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        return self.head(hidden)


def batch_loss(model: CharTransformer, text: Tensor, batch_size: int) -> Tensor:
    """The loss on random stretches of a text."""
    windows = text.unfold(0, model.context + 1, 1)
    batch = windows[torch.randint(len(windows), (batch_size,))]
    return nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())


@torch.no_grad()
def continue_text(model: CharTransformer, tokens: Tensor, count: int) -> Tensor:
    for _ in range(count):
        logits = model(tokens[None, -model.context :])[0, -1]
        tokens = torch.cat([tokens, torch.multinomial(logits.softmax(0), 1)])
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--context", type=int, default=64, help="how many characters the model sees")
    parser.add_argument("--width", type=int, default=64, help="a multiple of 4")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--sample", type=int, default=300, help="how many characters to write")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    try:
        text = args.file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.file} as UTF-8 text: {error}")
    held_out = max(len(text) // 10, args.context + 1)
    if len(text) < 2 * held_out:
        parser.error(f"{args.file} has {len(text)} characters, and --context {args.context} needs {2 * held_out}")
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    tokens = torch.tensor([codes[character] for character in text], device=args.device)
    train, validation = tokens[:-held_out], tokens[-held_out:]

    torch.manual_seed(args.seed)
    model = CharTransformer(len(alphabet), args.context, args.width, args.layers).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    print(f"{len(text):,} characters, {sum(each.numel() for each in model.parameters()):,} parameters")

    for step in range(1, args.steps + 1):
        loss = batch_loss(model.train(), train, args.batch_size)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step in (1, args.steps) or step % 100 == 0:
            with torch.no_grad():
                unseen = batch_loss(model.eval(), validation, args.batch_size)
            print(f"step {step}: loss {loss.item():.3f}, validation {unseen.item():.3f}", flush=True)

    print("".join(alphabet[code] for code in continue_text(model.eval(), tokens[:1], args.sample).tolist()))


if __name__ == "__main__":
    main()

"""Train the embedded judge's heads on the texts in data/screen, and save them: python scripts/train_screen.py

Then raise VERSION in kbench/judge/screen/rater.py, and measure again with benchmarks/screen_agreement.py.
"""

from kbench.judge.screen.encoder import load_encoder
from kbench.judge.screen.training import SAVED, save_heads, train

if __name__ == "__main__":
    encoder = load_encoder()
    learned = train(encoder)
    save_heads(learned, encoder)
    for side, heads in learned._asdict().items():
        print(f"{side}: {len(heads.labels)} heads, {len(heads.terms):,} terms")
    print(f"Saved {SAVED}")

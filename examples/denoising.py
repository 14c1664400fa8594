"""Denoise a 256 x 256 binary image with an Ising prior, and map where the answer is uncertain."""

import matplotlib.pyplot as plt
import numpy as np

import pgm

FLIPPED = 0.2

y, x = np.mgrid[:256, :256]
ring = abs(np.hypot(x - 100, y - 110) - 60) < 16
clean = ring | ((abs(x - 205) < 14) & (abs(y - 128) < 95)) | ((abs(y - 220) < 9) & (abs(x - 95) < 70))
noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < FLIPPED)

# Each pixel's unary weights are the log likelihood of what was seen there.
unary = np.log(np.where(noisy[..., None] == [0, 1], 1 - FLIPPED, FLIPPED))
field = pgm.MarkovRandomField.grid(clean.shape, coupling=1.3, unary=unary)
probs, mcse = field.marginal_array(approximate=True, num_samples=400, return_mcse=True, random_state=0)
restored = probs.argmax(-1)

print(f"Wrong pixels: {(noisy != clean).mean():.1%} before, {(restored != clean).mean():.2%} after")
print(f"Mean Monte Carlo error of a pixel's probability: {mcse.mean():.4f}")

figure, axes = plt.subplots(1, 4, figsize=(12, 3.3), layout="constrained")
panels = {"clean": clean, "noisy": noisy, "restored": restored, "chance of error": 1 - probs.max(-1)}
for own, (title, image) in zip(axes, panels.items(), strict=True):
    own.imshow(image, cmap="gray_r")
    own.set(title=title, xticks=[], yticks=[])
figure.savefig("denoising.png", dpi=100)
print("Wrote denoising.png")

"""Writes a made-up wake word and made-up speech at 16 kHz, for docs/tutorial-sound.md."""

from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000
# The two lowest resonances of each vowel, in Hz.
VOWELS = {"a": (750, 1200), "e": (500, 1900), "i": (280, 2300), "o": (450, 800), "u": (300, 700)}
WORD = "iaoi"
rng = np.random.default_rng(0)


def spoken(vowels: str) -> np.ndarray:
    """One syllable for each vowel, in a new voice."""
    pitch, pace, syllables = rng.uniform(100, 220), rng.uniform(0.14, 0.2), []
    for vowel in vowels:
        time = np.arange(round(pace * RATE)) / RATE
        tones = np.arange(1, 3500 // pitch)[:, None] * pitch * rng.uniform(0.95, 1.05)
        gains = np.sum(1 / (1 + ((tones - VOWELS[vowel]) / 100) ** 2), axis=1)
        syllables.append(gains @ np.sin(2 * np.pi * tones * time) * np.hanning(len(time)) ** 0.5)
    return np.concatenate(syllables) * rng.uniform(0.02, 0.08)


def chatter(words: int) -> np.ndarray:
    said = ("".join(rng.choice(list(VOWELS), rng.integers(1, 6))) for _ in range(words))
    return np.concatenate([paused(spoken(each), 0.2) for each in said if "iao" not in each])


def paused(sound: np.ndarray, seconds: float) -> np.ndarray:
    """With the room's hiss, and up to so long a pause on each side."""
    sound = np.pad(sound, (rng.uniform(0.5, 1, 2) * seconds * RATE).astype(int))
    return sound + rng.normal(0, 0.001, len(sound))


for name, count in {"wake": 60, "other": 20}.items():
    Path("sound", name).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        clip = paused(spoken(WORD), 1) if name == "wake" else chatter(30)
        soundfile.write(f"sound/{name}/{number}.wav", clip, RATE)

# What a microphone would send.
story = chatter(4), paused(spoken(WORD), 1), chatter(4), paused(spoken(WORD), 1)
(np.concatenate(story) * 32767).astype("<i2").tofile("sensor.raw")

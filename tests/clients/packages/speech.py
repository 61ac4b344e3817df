"""Speaks with a Piper voice, and finds that speech between two silences."""

import numpy as np
import sherpa_onnx as sherpa

PHONEMES = "ðɪ ˈɔːɹtələn ɪz ɐ smˈɔːl bˈʌntɪŋ."  # noqa: RUF001


def run(folder):
    voice = sherpa.OfflineTtsVitsModelConfig(
        model=f"{folder}/voice.onnx", tokens=f"{folder}/tokens.txt", noise_scale=0, noise_scale_w=0
    )
    speaker = sherpa.OfflineTts(sherpa.OfflineTtsConfig(sherpa.OfflineTtsModelConfig(vits=voice, num_threads=2)))
    sounds = sherpa.GenerationConfig()
    sounds.phoneme_codepoints = [[ord(letter) for letter in PHONEMES]]
    spoken = speaker.generate("The ortolan is a small bunting.", sounds)
    samples = np.array(spoken.samples)

    config = sherpa.VadModelConfig(sample_rate=16_000)
    config.silero_vad.model = f"{folder}/silero_vad.onnx"
    detector = sherpa.VoiceActivityDetector(config, buffer_size_in_seconds=30)
    sound = np.pad(
        np.interp(np.arange(0, samples.size, spoken.sample_rate / 16_000), np.arange(samples.size), samples), 32_000
    )
    for start in range(0, sound.size, 512):
        detector.accept_waveform(sound[start : start + 512])
    segments = []
    while not detector.empty():
        segments.append([detector.front.start / 16_000, len(detector.front.samples) / 16_000])
        detector.pop()
    return {"samples": samples.tolist(), "seconds": samples.size / spoken.sample_rate, "segments": segments}

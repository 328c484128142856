"""Clips of sound against soundfile and soxr, which decode and resample from the start."""

import struct

import numpy as np
import pytest
import soxr

import feedline as fl
from feedline.audio import Clip, memory_file
from feedline.audio.decode_step import DecodeAudio
from tests.support.corpus import matches
from tests.support.recordings import clips, heard, held, sound, tones

CODECS = [
    ("WAV", "PCM_16"),
    ("WAV", "PCM_24"),
    ("WAV", "FLOAT"),
    ("WAV", "IMA_ADPCM"),
    ("RF64", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", None),
]


class Draw(float):
    def random(self):
        return float(self)


def assert_clips_are_slices(data, whole, clip, length, atol):
    for draw in (0, *np.random.default_rng(0).random(6), 0.9, 0.97, 0.999999):
        start = int(draw * (whole.shape[-1] - length + 1))
        found = DecodeAudio(clip, ["a"])({"a": data}, Draw(draw))["a"]
        np.testing.assert_allclose(found, whole[..., start : start + length], 0, atol)


def test_every_public_file_gives_what_soundfile_does(shared):
    for path in [p for p in matches(shared, "audio/**/*.*") if p.suffix != ".txt"]:
        samples, rate = heard(data := path.read_bytes())
        np.testing.assert_allclose(fl.open(path)[0]["audio"], samples.mean(0), 0, 1e-6)
        assert_clips_are_slices(data, samples, Clip(0.25, None, False, True), rate // 4, 1e-6)


@pytest.mark.parametrize(("format", "subtype"), CODECS)
def test_a_clip_anywhere_is_that_part_of_the_whole(format, subtype):
    data = sound(tones(8000 * 14, 2), 8000, format, subtype)
    whole = heard(data)[0].clip(-1, 1)
    atol = 1e-5 if format in ("OGG", "MP3") else 0
    assert_clips_are_slices(data, whole, Clip(0.1, None, False, True), 800, atol)


@pytest.mark.parametrize(("stored", "rate"), [(44100, 16000), (8000, 48000), (11025, 8001)])
def test_a_resampled_clip_is_that_part_of_the_resampled_whole(stored, rate):
    data = sound(tones(3 * stored + 17, 2), stored, "FLAC")
    whole = soxr.resample(heard(data)[0].mean(0), stored, rate)
    assert_clips_are_slices(data, whole, Clip(0.5, rate, random=True), round(rate / 2), 1e-4)
    np.testing.assert_allclose(clips("audio", data, Clip(rate=rate))[0], whole, 0, 1e-6)


def test_a_short_sound_is_padded_with_zeros_and_without_seconds_batches_are_ragged():
    files = [sound(tones(count, 2)) for count in (100, 900)]
    dense = fl.Loader(held("audio", *files), 2, clip=Clip(0.1, mono=False)).peek()["audio"]
    assert (dense.shape, dense.dtype) == ((2, 2, 800), np.float32)
    assert np.array_equal(dense[0], np.pad(heard(files[0])[0], [(0, 0), (0, 700)]))
    ragged = fl.Loader(held("audio", *files), 2).peek()["audio"]
    assert [each.tolist() for each in ragged] == [heard(f)[0].mean(0).tolist() for f in files]


def test_values_stay_between_minus_one_and_one_and_nan_is_refused():
    loud = sound(np.array([0.5, 3, -2], np.float32), subtype="FLOAT")
    assert held("audio", loud)[0]["audio"].tolist() == [0.5, 1, -1]
    with pytest.raises(fl.BadSampleError, match="not finite"):
        held("audio", sound(np.array([0, np.nan], np.float32), subtype="FLOAT"))[0]


def test_unlike_rates_and_channels_never_mix_in_silence():
    data = held("audio", b"", sound(tones(99)), sound(tones(99), 16000), sound(tones(99, 2)))
    loader = fl.Loader(data, 4, clip=Clip(1, mono=False), on_error="skip")
    assert [batch["audio"].shape for batch in loader] == [(1, 1, 8000)]
    assert "rate=8000" in loader.errors[1].cause
    assert "mono=True" in loader.errors[2].cause
    with pytest.warns(fl.FeedlineWarning, match="8000 and of 16000 Hz"):
        data.take([1, 2])


def test_two_columns_get_the_same_place():
    files = [sound(tones(9000))] * 4
    data = fl.open({"a": files, "b": files}, media={"a": "audio", "b": "audio"})
    batch = fl.Loader(data, 4, clip=Clip(0.1, random=True)).peek()
    assert np.array_equal(batch["a"], batch["b"])
    assert len(np.unique(batch["a"], axis=0)) == 4


@pytest.mark.parametrize(("format", "subtype"), CODECS)
def test_a_file_that_is_cut_off_is_bad_wherever_the_clip_lies(format, subtype):
    data = sound(tones(40_000), 8000, format, subtype)
    for size in (0, 3, 30, len(data) // 2, len(data) - 3):
        with pytest.raises(fl.BadSampleError):
            clips("audio", data[:size], Clip(0.01, 8000))


def test_a_wav_that_was_written_into_a_pipe_is_whole():
    data = sound(tones(500))
    piped = data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]
    assert np.array_equal(held("audio", piped)[0]["audio"], heard(data)[0][0])


def test_large_files_and_systems_without_memfd_give_the_same(monkeypatch):
    data = sound(tones(9000), format="FLAC")
    monkeypatch.delattr(memory_file.os, "memfd_create", raising=False)
    assert_clips_are_slices(data, heard(data)[0][0], Clip(0.1, random=True), 800, 0)


def test_sounds_past_a_limit_are_refused_before_the_memory_is_taken():
    flac = bytearray(sound(tones(99), format="FLAC"))
    flac[22:26] = struct.pack(">I", 4_000_000_000)
    with pytest.raises(fl.BadSampleError, match="4,000,000,000 values, and the limit"):
        held("audio", bytes(flac))[0]
    with pytest.raises(fl.BadSampleError, match="and the limit"):
        clips("audio", sound(tones(100_000), rate=1), Clip(rate=16000))


@pytest.mark.parametrize(
    "given", [{"seconds": 0}, {"seconds": 1e99}, {"rate": 1.5}, {"rate": 10**7}, {"random": True}]
)
def test_a_senseless_clip_is_refused(given):
    with pytest.raises(fl.UsageError):
        Clip(**given)

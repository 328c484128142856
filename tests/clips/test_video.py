"""Clips of video against PyAV, which decodes from the start."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.video import Clip, rendering, video_file
from feedline.video.decode_step import DecodeVideo
from feedline.vision import CenterCrop, Flip, Normalize, RandomResizedCrop, Resize
from tests.support.corpus import matches
from tests.support.recordings import clips, held, seen, video

B_FRAMES = "bf=3 x264-params=b-adapt=0:scenecut=0"
SEEKABLE = {
    "no B-frames": {"options": "bf=0"},
    "B-frames": {"options": B_FRAMES},
    "variable rate": {"options": B_FRAMES, "uneven": True},
    "Matroska": {"format": "matroska", "options": B_FRAMES, "uneven": True, "first": 50},
    "an edit list": {"options": B_FRAMES, "first": -5},
    "fragments": {"options": B_FRAMES, "muxing": "movflags=frag_keyframe+empty_moov"},
    "10 bits": {"pixels": "yuv420p10le"},
    "full range": {"full_range": True},
    "odd size": {"pixels": "yuv444p", "size": (33, 47)},
    "HEVC": {"codec": "libx265", "options": "x265-params=log-level=none:pools=none"},
    "VP9": {"format": "webm", "codec": "libvpx-vp9", "options": "deadline=realtime"},
}
OTHERS = {
    "open groups": {"options": f"{B_FRAMES}:open-gop=1"},
    "rolling refresh": {"options": "x264-params=intra-refresh=1"},
    "AVI": {"format": "avi", "codec": "mpeg4", "options": "bf=2"},
    "H.264 in AVI": {"format": "avi", "options": B_FRAMES},
    "interlaced": {"options": "x264-params=tff=1"},
}


class Draw(float):
    def random(self):
        return float(self)


def assert_clips_are_slices(data, clip, starts=None):
    whole, span = seen(data), (clip.frames - 1) * clip.stride
    places = len(whole) - span
    for start in range(places) if starts is None else np.linspace(0, places - 1, starts, dtype=int):
        found = DecodeVideo(clip, None, ["v"])({"v": data}, Draw((start + 0.5) / places))["v"]
        assert np.array_equal(found, whole[start : start + span + 1 : clip.stride]), start


def test_every_public_file_gives_what_pyav_does(shared):
    for path in matches(shared, "video/*/*"):
        assert_clips_are_slices(path.read_bytes(), Clip(3, 2, random=True), 3)


@pytest.mark.parametrize("name", SEEKABLE | OTHERS)
def test_a_clip_anywhere_is_those_frames_of_the_whole(name, monkeypatch):
    data = video(**(SEEKABLE | OTHERS)[name])
    assert np.array_equal(held("video", data)[0]["video"], seen(data))
    if name in SEEKABLE:
        monkeypatch.delattr(video_file.Video, "from_start")
    assert_clips_are_slices(data, Clip(3, random=True))
    assert_clips_are_slices(data, Clip(2, 17, random=True))


def test_only_the_packets_since_the_key_frame_are_decoded(monkeypatch):
    given, decoded = [], video_file.Video._decoded
    monkeypatch.setattr(
        video_file.Video, "_decoded", lambda *a: given.append(len(a[1])) or decoded(*a)
    )
    DecodeVideo(Clip(2, 20, True), None, ["v"])({"v": video(options=B_FRAMES)}, Draw(0.45))
    assert len(given) == 2
    assert max(given) <= 8


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_frames_are_turned_upright(degrees, mirror):
    data = video(3, turn=(degrees, mirror))
    upright = np.rot90(seen(data), degrees // 90, (1, 2))[:, :, :: -1 if mirror else 1]
    assert np.array_equal(held("video", data)[0]["video"], upright)
    top, left = ((side - 20) // 2 for side in upright.shape[1:3])
    middle = upright[:, top : top + 20, left : left + 20]
    assert np.array_equal(clips("video", data, Clip(3), crop=CenterCrop(20))[0], middle)


@pytest.mark.parametrize("how", [{}, OTHERS["AVI"]])
@pytest.mark.parametrize(("stride", "numbers"), [(1, [0, 1, 2, 3, 3, 3]), (2, [0, 2, 3, 3, 3, 3])])
def test_a_short_video_repeats_its_last_frame(how, stride, numbers):
    data = video(4, **how)
    for random in (False, True):
        found = clips("video", data, Clip(6, stride, random), crop=CenterCrop((48, 64)))
        assert np.array_equal(found[0], seen(data)[numbers])


def test_frames_are_scaled_as_pillow_scales_them():
    found = clips("video", video(), Clip(2), crop=Resize((20, 30)))[0]
    expected = [Image.fromarray(frame).resize((30, 20), 2) for frame in seen(video())[:2]]
    assert np.abs(found - np.array(expected, int)).max() <= 1


def test_one_crop_and_one_flip_serve_all_frames():
    still = video(1)
    found = clips("video", still, Clip(3), 8, crop=RandomResizedCrop(16), transform=Flip())
    assert (found == found[:, :1]).all()
    assert len(np.unique(found, axis=0)) == 8
    frames = seen(video())[:3]
    flips = clips("video", video(), Clip(3), 16, transform=Flip())
    assert {each.tobytes() for each in flips} == {frames.tobytes(), frames[:, :, ::-1].tobytes()}
    crop = RandomResizedCrop(16)
    moving = clips("video", video(), Clip(3), crop=crop)[0]
    assert np.array_equal(moving[::2], clips("video", video(), Clip(2, 2), crop=crop)[0])


def test_flipping_a_video_leaves_the_boxes_of_the_photo_beside_it():
    Image.new("RGB", (100, 40)).save(photo := io.BytesIO(), "PNG")
    sample = {"photo": photo.getvalue(), "film": video(), "boxes": np.array([[5.0, 15, 10, 10]])}
    data = fl.open([sample], media={"photo": "image", "film": "video"})
    batch = fl.Loader(data, 1, clip=Clip(2), transform=Flip(1, column="film")).peek()
    assert np.array_equal(batch["film"][0], seen(video())[:2, :, ::-1])
    assert batch["boxes"][0].tolist() == [[5, 15, 10, 10]]


@pytest.mark.parametrize("first", [True, False])
def test_normalize_takes_each_frame(first):
    steps = [Flip(1), Normalize((0.1, 0.2, 0.3), 0.5, first)]
    found = clips("video", video(), Clip(2), crop=CenterCrop((48, 64)), transform=steps)[0]
    expected = (seen(video())[:2, :, ::-1] / 255 - (0.1, 0.2, 0.3)) / 0.5
    np.testing.assert_allclose(
        found, expected.transpose(0, 3, 1, 2) if first else expected, 0, 1e-5
    )


@pytest.mark.parametrize("name", ["B-frames", "fragments", "Matroska", "VP9", "AVI"])
def test_a_file_that_is_cut_off_is_bad_wherever_the_clip_lies(name):
    data = video(**(SEEKABLE | OTHERS)[name])
    for size in (0, 6, 40, len(data) // 2, len(data) * 4 // 5):
        with pytest.raises(fl.BadSampleError):
            clips("video", data[:size], Clip(1))


def test_videos_past_a_limit_are_refused(monkeypatch):
    data = video(format="avi", codec="mpeg4")
    with pytest.raises(fl.BadSampleError, match="the limit is 2 GiB"):
        clips("video", data, Clip(1_000_000))
    monkeypatch.setattr(rendering, "MOST_BYTES", 29 * 48 * 64 * 3)
    with pytest.raises(fl.BadSampleError, match=r"\(30, 48, 64, 3\)"):
        held("video", data)[0]
    monkeypatch.setattr(video_file, "MOST_FRAMES", 29)
    with pytest.raises(fl.BadSampleError, match="more than 29 frames"):
        clips("video", video(format="matroska"), Clip(1))
    huge = video().replace(b"\0\x40\0\x30\0\x48", b"\x40\0\x40\0\0\x48")
    with pytest.raises(fl.BadSampleError, match="16384 x 16384 pixels"):
        clips("video", huge, Clip(1))


def test_the_decoder_starts_no_threads():
    with video_file.opened(video()) as file:
        next(file.from_start())
        assert file._codec.thread_count == 1

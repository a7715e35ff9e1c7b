"""Small videos in many containers and codecs, each built by ffmpeg on first use."""

import shlex
import struct
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from support.samples import BIKES
from tubelet.video.reader import Video

_HDR = "-vf zscale=min=170m:pin=709:tin=709:m=2020_ncl:p=2020:t={}:npl=203,format=yuv420p10le"
_X265 = "-c:v libx265 -preset ultrafast -crf 16 -x265-params keyint=20:log-level=none"
_NOISE = "-bsf:v \"noise=amount='if(between(n,24,26),2,0)'\""

# Each is made from clip.mp4: 60 frames of 160 x 96 at 25 fps, silent but for a beep at 1.0 s.
VARIANT_ARGUMENTS = {
    "vfr.mp4": "-vf \"select='lt(n,40)+not(mod(n,5))'\" -fps_mode vfr -g 20 -c:a copy",
    "late.mp4": "-c copy -output_ts_offset 10",
    "copy.mkv": "-c copy",
    "copy.ts": "-c copy",
    "copy.flv": "-c copy",
    "raw.h264": "-an -c copy",
    "15fps.h264": "-an -r 15 -c:v libx264",
    "15fps.h265": f"-an -r 15 {_X265}",
    "15fps.m2v": "-an -r 15",
    "raw.mjpeg": "-an",
    "fragments.mp4": "-an -c copy -movflags frag_keyframe+empty_moov",
    "fast.mp4": "-c copy -movflags +faststart",
    "open-gop.ts": "-an -c:v libx264 -x264-params keyint=20:open-gop=1",
    "hevc.mp4": _X265,
    "hevc-layers.mp4": f"{_X265}:temporal-layers=3",
    "b-frames.avi": "-an -c:v libx264",
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -c:a pcm_u8",
    "mpeg2.mpg": "-c:v mpeg2video -bf 2 -q:v 3",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -g 20",
    "damaged.mp4": f"-c copy {_NOISE}",
    "bad-start.mp4": f"-c copy {_NOISE.replace('24,26', '0,2')}",
    "bad-start.mkv": f"-c copy {_NOISE.replace('24,26', '0,2')}",
    "unclosed.avi": "-an -c:v mjpeg -q:v 3 -seekable 0",
    "hlg-rgb.mkv": f"{_HDR.format('arib-std-b67')},zscale=m=gbr:r=pc,format=gbrp10le -c:v ffv1",
    "one.mp4": "-an -frames:v 1",
    "odd.mp4": "-vf scale=161:97,setsar=1 -pix_fmt yuv444p -crf 12",
    "sar.mp4": "-vf scale=120:96,setsar=4/3",
    "dar.mkv": "-c copy -aspect 20:9",
    "interlaced.mp4": "-vf setfield=tff -flags +ildct+ilme",
    "hlg.mp4": f"{_HDR.format('arib-std-b67')} -c:v libx264 -crf 10",
    "pq.mp4": f"{_HDR.format('smpte2084')} -c:v libx264 -crf 10",
    "10-bit.mp4": "-pix_fmt yuv420p10le",
    "full.mp4": "-vf scale=out_range=pc -color_range pc",
    "bt709.mp4": "-vf scale=in_color_matrix=bt601:out_color_matrix=bt709 -colorspace bt709",
    "packed.avi": "-an -c:v rawvideo -pix_fmt yuyv422",
    "grey.mkv": "-pix_fmt gray -c:v ffv1",
    "alpha.mov": "-vf format=rgba,colorchannelmixer=aa=0.5 -c:v png",
    "clip.gif": "",
    "still.mkv": '-filter_complex "[0:v]trim=end_frame=1,scale=64:64[c]" -map [c] -map 0 '
    "-c:v:0 mjpeg -c:v:1 copy -disposition:v:0 0 -disposition:v:1 default",
    "song.m4a": "-vf trim=end_frame=1 -c:v mjpeg -disposition:v attached_pic",
    "audio.mp4": "-vn -c copy",
    "mulaw.mov": "-c:v copy -c:a pcm_mulaw -ar 8000",
    "small.ts": "-s 80x48 -c:v libx264 -pix_fmt yuv444p -c:a copy",
    "latin1.mov": "-c copy -metadata title=caf\udce9",
    "tagged.mov": "-c copy -timecode 01:00:00:00 -metadata location=+48.8577+002.2950/ "
    "-metadata title=Secret -metadata:s:a handler_name=Secret "
    "-metadata creation_time=2024-05-06T07:08:09Z",
}


def run_ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def get_variant(tmp_path_factory):
    """Maps `clip.mp4`, `edit.mp4`, `joined.ts` or a key of VARIANT_ARGUMENTS to its path."""
    directory = tmp_path_factory.getbasetemp() / "variants"
    directory.mkdir(exist_ok=True)
    return lambda name: _build_variant(directory, name)


def _build_variant(directory: Path, name: str) -> Path:
    path = directory / name
    if path.exists():
        return path
    if name == "clip.mp4":
        beep = "aevalsrc='sin(3000*t)*between(t,1,1.2)':d=2.4"
        filters = ["-vf", "trim=end_frame=60,scale=160:96,setsar=1,eq=saturation=2", "-g", 20]
        run_ffmpeg("-i", BIKES, "-f", "lavfi", "-i", beep, *filters, "-sc_threshold", 0, path)
    elif name == "edit.mp4":
        run_ffmpeg("-ss", 0.4, "-i", _build_variant(directory, "clip.mp4"), "-c", "copy", path)
    elif name == "joined.ts":
        path.write_bytes(
            b"".join(_build_variant(directory, n).read_bytes() for n in ("copy.ts", "small.ts"))
        )
    else:
        run_ffmpeg(
            "-i", _build_variant(directory, "clip.mp4"), *shlex.split(VARIANT_ARGUMENTS[name]), path
        )
    return path


def write_rotated_copy(source: Path, path: Path, degrees: int, mirror: bool = False) -> Path:
    """A copy of the video stream with a phone's rotation tag."""
    with av.open(source) as input_container, av.open(path, "w") as output_container:
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        stream.set_display_rotation(degrees, hflip=mirror)
        for packet in input_container.demux(video=0):
            if packet.size:
                packet.stream = stream
                output_container.mux(packet)
    return path


def write_cropped_copy(source: Path, path: Path, size, center_offset=(0, 0)) -> Path:
    """Adds a `clap` box to an H.264 MP4 whose `moov` box is last and has the video first."""
    data = bytearray(source.read_bytes())
    fractions = [term for value in (*size, *center_offset) for term in (value, 1)]
    box, position = struct.pack(">I4s8i", 40, b"clap", *fractions), data.rindex(b"moov")
    for ancestor in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        position = data.index(ancestor, position)
        (length,) = struct.unpack_from(">I", data, position - 4)
        struct.pack_into(">I", data, position - 4, length + len(box))
    end = position - 4 + length
    path.write_bytes(data[:end] + box + data[end:])
    return path


def write_shifted_copy(source: Path, path: Path, get_shift) -> Path:
    """A copy in which a packet at `time` seconds is later by `get_shift(time)` seconds."""
    with av.open(source) as input_container, av.open(path, "w") as output_container:
        streams = [
            output_container.add_stream_from_template(stream) for stream in input_container.streams
        ]
        for packet in input_container.demux():
            if packet.size:
                shift = round(get_shift(packet.pts * packet.time_base) / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = streams[packet.stream_index]
                output_container.mux(packet)
    return path


def read_images(path: Path, size=None) -> np.ndarray:
    return np.array([frame.to_rgb(size) for frame in Video(path).iterate_frames()], int)


def find_beep_times(path: Path) -> list[float]:
    """The times at which the audio goes from silence to loud."""
    with av.open(path) as container:
        loud = [
            frame.time + np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.3) / frame.sample_rate
            for frame in container.decode(audio=0)
        ]
    times = np.concatenate(loud)
    return times[np.diff(times, prepend=-1) > 0.1].tolist()


def snapshot_frames(frames):
    return [(frame.index, frame.time, frame.to_gray().tobytes()) for frame in frames]

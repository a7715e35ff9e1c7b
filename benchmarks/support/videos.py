"""Makes input videos with FFmpeg."""

from benchmarks.support.datasets import Clip
from benchmarks.support.measurement import run_ffmpeg

H264_OPTIONS = "-an", "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"
FREEZE_FILTER = "trim=end_frame=1,{},loop=-1:1,settb=1/30,setpts=N,fps=30"
SEGMENT_SECONDS = 2


def transcode(source, path, *options):
    run_ffmpeg("-i", source, *options, *H264_OPTIONS, path)
    return path


def loop_video(source, path, seconds):
    run_ffmpeg("-stream_loop", -1, "-i", source, "-t", seconds, "-an", "-c", "copy", path)
    return path


def make_static_clip(clip, seconds, directory):
    """The first frame at 1080p and 30 fps, with sensor noise. A person crosses it for 2 s."""
    from skimage import data, io

    io.imsave(person := directory / "person.png", data.astronaut()[::2, ::2])
    background = FREEZE_FILTER.format("scale=1920:1080,setsar=1")
    noise, length = "noise=alls=6:allf=t", ("-t", SEGMENT_SECONDS)
    transcode(clip.video, directory / "static.mp4", "-vf", f"{background},{noise}", *length)
    graph = f"[0]{background}[background];[background][1]overlay=600+200*t:500,{noise}"
    overlay = "-i", person, "-filter_complex", graph
    transcode(clip.video, directory / "object.mp4", *overlay, *length)
    names = ["static.mp4"] * max(round(seconds / SEGMENT_SECONDS), 1)
    names[len(names) // 2] = "object.mp4"
    (playlist := directory / "list.txt").write_text("".join(f"file {name}\n" for name in names))
    run_ffmpeg("-f", "concat", "-i", playlist, "-c", "copy", path := directory / "transient.mp4")
    return Clip("Static 1080p, one transient object", path)


def make_variants(clip, directory):
    corner = FREEZE_FILTER.format("crop=iw/8:ih/8:0:0,scale=1280:720,setsar=1")
    ffmpeg_arguments = {
        "2 seconds": ("-t", 2),
        "480p": ("-vf", "scale=-2:480"),
        "1080p": ("-vf", "scale=-2:1080"),
        "4K, at most 6 seconds": ("-t", 6, "-vf", "scale=-2:2160"),
        "Empty, with a moving camera": (
            *("-frames:v", clip.info.frame_count),
            *("-vf", f"{corner},scroll=h=0.002"),
        ),
    }
    return [
        Clip(name, transcode(clip.video, directory / f"variant{index}.mp4", *arguments))
        for index, (name, arguments) in enumerate(ffmpeg_arguments.items())
    ]

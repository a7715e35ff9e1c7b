"""Finds or makes a video that every browser decodes to the same frames and timestamps."""

from pathlib import Path

from tubelet.core.progress import logger
from tubelet.video.container import open_container
from tubelet.video.file import VideoFile
from tubelet.video.reader import Video
from tubelet.video.writer import write_video

SEEK_POINT_SECONDS = 1.0  # short, so that stepping backward is fast


def get_or_create_playable_video(video: Video, page_path: Path) -> Path:
    """The video's own path, or that of a proxy beside the page, named by the video's hash."""
    if is_browser_playable(video):
        return video.path
    proxy_path = page_path.with_name(f"{page_path.stem}-video-{video.fingerprint[:8]}.mp4")
    if not proxy_path.is_file():
        write_video(
            video, proxy_path, keyframe_seconds=SEEK_POINT_SECONDS, description="copying the video"
        )
        # Reusing this proxy would skip the full decode, which alone finds the errors.
        if video.decode_error_message:
            proxy_path = proxy_path.replace(proxy_path.with_stem(f"{proxy_path.stem}-damaged"))
    logger.info(f"Browsers can't play {video.path} frame for frame, so the page uses {proxy_path}")
    return proxy_path


def is_browser_playable(video: Video) -> bool:
    """Whether `video` is one H.264 MP4 file without any feature on which browsers differ."""
    source = video.source
    if (
        not isinstance(source, VideoFile)
        or video.decode_error_message
        or not source.container_name.startswith("mov")
    ):
        return False
    if (source.codec, source.pixel_format) not in (("h264", "yuv420p"), ("h264", "yuvj420p")):
        return False
    if source.crop:  # browsers differ on whether they apply a container's crop
        return False
    is_mirrored = sum(source.orientation) % 2
    with open_container(video.path) as container:
        stream, *other_streams = container.streams.video
        audio_codecs = {
            audio.cctx and audio.cctx.codec.canonical_name for audio in container.streams.audio
        }
        # Browsers differ on the first timestamp of a video with a start offset or an edit list.
        is_trimmed = any(entry.is_discard for entry in stream.index_entries)
        return (
            stream.start_time == 0
            and audio_codecs <= {"aac", "mp3"}
            and not (is_trimmed or other_streams or is_mirrored)
        )

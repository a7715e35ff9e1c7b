import "review/controls.js";
import "review/geometry_panel.js";
import "review/gestures.js";
import "review/inspector.js";
import "review/sidebar.js";
import "review/video_source.js";

document.body.classList.remove("loading");

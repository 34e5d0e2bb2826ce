//! The external programs that access the desktop's clipboard.

use std::env;

/// Command lines for [`crate::process::SYSTEM_SHELL`]. The programs that they name may not be installed.
pub struct ClipboardCommands {
    /// Copies its standard input to the clipboard.
    pub copy_text: &'static str,
    /// Prints the clipboard's image as PNG.
    pub print_image: &'static str,
}

/// Returns the commands for the current desktop, or `None` if there is no desktop.
pub fn detect_clipboard_commands() -> Option<ClipboardCommands> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let (copy_text, print_image) = if is_set("WAYLAND_DISPLAY") {
        ("wl-copy", "wl-paste --type image/png")
    } else if cfg!(target_os = "macos") {
        ("pbcopy", "osascript -e 'the clipboard as «class PNGf»' | sed 's/.*PNGf//; s/»//' | xxd -r -p")
    } else if is_set("DISPLAY") {
        ("xclip -selection clipboard", "xclip -selection clipboard -target image/png -out")
    } else {
        return None;
    };
    Some(ClipboardCommands { copy_text, print_image })
}

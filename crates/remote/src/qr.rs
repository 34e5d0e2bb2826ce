//! Renders pairing links as QR codes for the terminal.

use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};

/// Renders `link` as a QR code in Unicode half blocks, including the quiet zone. The blocks are the dark
/// modules, so it should be drawn black on white. Returns `None` if `link` is too long.
pub fn render_qr_code(link: &str) -> Option<String> {
    // Use the lowest error correction level: a screen image is undamaged, and the code is smaller.
    let code = QrCode::with_error_correction_level(link, EcLevel::L).ok()?;
    Some(code.render::<Dense1x2>().build())
}

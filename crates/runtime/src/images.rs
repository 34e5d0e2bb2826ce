//! Converts images to formats and sizes that all providers accept.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageFormat, ImageReader};
use tenon_protocol::Content;

/// Limits decoding, because a small file can declare huge dimensions.
const MAX_PIXELS: u64 = 100_000_000;
const MAX_SIDE_PIXELS: u32 = 2000;
/// Stays under 5 MB after Base64 encoding.
const MAX_IMAGE_BYTES: usize = 3_500_000;

/// The reason that an image cannot be sent to a model. Each message is a clause about the image.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a PNG, JPEG, GIF or WebP image")]
    UnsupportedFormat,
    #[error("it cannot be decoded: {0}")]
    Undecodable(image::ImageError),
    #[error("at {width} by {height}, it is larger than the limit of 100 million pixels")]
    TooManyPixels { width: u32, height: u32 },
    #[error("it is too large, even after downscaling")]
    TooLarge,
}

/// Returns the image format of `bytes`, if models support it.
pub fn detect_format(bytes: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

/// Converts `bytes` to an image block, downscaling if necessary. The format is detected from the content, not
/// from a file extension or media type.
pub fn prepare_image(bytes: &[u8]) -> Result<Content, ImageError> {
    let to_content = |format: ImageFormat, bytes: &[u8]| Content::Image {
        media_type: format.to_mime_type().into(),
        data: BASE64_STANDARD.encode(bytes),
    };
    let format = detect_format(bytes).ok_or(ImageError::UnsupportedFormat)?;
    let reader = || ImageReader::with_format(Cursor::new(bytes), format);
    let (width, height) = reader().into_dimensions().map_err(ImageError::Undecodable)?;
    if width.max(height) <= MAX_SIDE_PIXELS && bytes.len() <= MAX_IMAGE_BYTES {
        return Ok(to_content(format, bytes));
    }
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(ImageError::TooManyPixels { width, height });
    }
    let side = width.max(height).min(MAX_SIDE_PIXELS);
    let resized = reader().decode().map_err(ImageError::Undecodable)?.thumbnail(side, side);
    // JPEG is smaller, but has no transparency.
    let encodings: [(_, DynamicImage); 2] =
        [(ImageFormat::Png, resized.to_rgba8().into()), (ImageFormat::Jpeg, resized.to_rgb8().into())];
    for (format, resized) in encodings {
        let mut encoded = Cursor::new(Vec::new());
        resized.write_to(&mut encoded, format).map_err(ImageError::Undecodable)?;
        if encoded.get_ref().len() <= MAX_IMAGE_BYTES {
            return Ok(to_content(format, encoded.get_ref()));
        }
    }
    Err(ImageError::TooLarge)
}

//! The two viewports (classic and full-screen) that show the transcript, and the painter that both use.

mod classic;
mod full;
mod painter;

pub use classic::ClassicViewport;
pub use full::FullScreenViewport;
pub use painter::Painter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}

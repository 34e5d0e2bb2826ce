//! The front end of `tenon -p`: it sends one prompt to a non-interactive session and prints the result.

mod error;
mod input;
mod printer;
mod run;
mod summary;

pub use error::HeadlessError;
pub use printer::OutputFormat;
pub use run::{HeadlessOptions, run_headless};
pub use summary::print_error_summary;

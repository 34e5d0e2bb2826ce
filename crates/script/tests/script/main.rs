//! Integration tests of the script engine and of signature rendering.

mod calls;
mod language;
mod limits;
mod signatures;
mod support;

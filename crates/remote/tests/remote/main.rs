//! Tests for the remote control server on loopback. Each test acts as the session.

mod access;
mod addresses;
mod browser;
mod harness;
mod markdown;
mod service;
mod streaming;

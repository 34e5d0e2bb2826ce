//! Shared support for the tests and benchmarks of every crate. Use it as a dev-dependency only.
//!
//! Invariant: every function that waits has a timeout, and panics with a message that says what it awaited.
//! A hung process therefore fails one test instead of stalling the suite.

mod environment;
mod network;
mod output;
mod pipe;
mod process;
mod rpc;
pub mod serve;
mod timeout;

pub use environment::{TestEnvironment, USER_SETTINGS_PATH, locate_fixture_server};
pub use network::{accept_connection, create_http_client, open_connection};
pub use output::{ProcessOutput, assert_contains_all};
pub use pipe::InputPipe;
pub use process::{Process, is_process_alive, rerun_with_cleared_env, run_command, send_signal};
pub use rpc::RpcClient;
pub use tenon_mock_model::{Api, Fault, MockModel, Request, Step};
pub use timeout::{
    TEST_TIMEOUT, receive_message, run_with_timeout, wait_until, wait_until_async, wait_until_with_interval,
    with_timeout,
};

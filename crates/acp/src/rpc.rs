//! The JSON-RPC connection type, and the errors that are sent to the editor.

use agent_client_protocol::{
    Client, Error,
    v1::{ConnectionTo, schema::ErrorCode as RpcErrorCode},
};
use serde_json::json;
use tenon_protocol::{ErrorCode, RequestError};

pub type EditorConnection = ConnectionTo<Client>;

/// Converts `error` to a JSON-RPC error whose `data` is `{ "code": ErrorCode }`. The cause goes into
/// `message`, because editors do not always show `data`.
pub fn to_rpc_error(RequestError { code, message }: RequestError) -> Error {
    let rpc_code = match code {
        ErrorCode::InvalidRequest | ErrorCode::UnknownCommand => RpcErrorCode::InvalidParams,
        _ => RpcErrorCode::InternalError,
    };
    Error::new(rpc_code, message).data(json!({ "code": code }))
}

pub fn create_invalid_params_error(message: impl std::fmt::Display) -> Error {
    to_rpc_error(RequestError::new(ErrorCode::InvalidRequest, message))
}

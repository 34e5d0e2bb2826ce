//! Handles the `/remote` requests that a session forwards.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use tenon_client::{ClientKind, IncomingRequest, RequestReceiver, SessionClient};
use tenon_config::{ListenConfig, Paths};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{
    ErrorCode, OutputBlock, Panel, PanelRow, RemoteAction, Request, RequestError, Response, RowAction,
    RowStyle,
};

use crate::{
    access::PairingOptions,
    devices::{Device, DeviceStore},
    error::RemoteError,
    qr::render_qr_code,
    server::RemoteServer,
};

const LINK_LIFETIME_MINUTES: u64 = 10;

/// Responds to each [`Request::RemoteControl`] in `requests`, and does no I/O before the first one. When
/// `requests` closes, stops the server gracefully and returns.
pub async fn run_remote_control(client: SessionClient, paths: Paths, mut requests: RequestReceiver) {
    let mut service = RemoteService { client: client.connect(ClientKind::Local), paths, server: None };
    // The session's first client would keep the session running.
    drop(client);
    while let Some(IncomingRequest { request, responder }) = requests.recv().await {
        let result = match request {
            Request::RemoteControl { action } => {
                let blocks = service.run_action(action, responder.client_kind()).await;
                blocks.map(|blocks| Response::Output { blocks }).map_err(RequestError::from)
            }
            _ => Err(RequestError::new(ErrorCode::InvalidRequest, "expected a remote control request")),
        };
        responder.send_response(result);
    }
    service.stop_server().await;
}

struct RemoteService {
    client: SessionClient,
    paths: Paths,
    server: Option<RemoteServer>,
}

impl RemoteService {
    async fn run_action(
        &mut self,
        action: RemoteAction,
        sender: ClientKind,
    ) -> Result<Vec<OutputBlock>, RemoteError> {
        match action {
            RemoteAction::CreateLink => self.create_link().await,
            RemoteAction::ListDevices => Ok(vec![self.create_device_panel(sender).await?]),
            RemoteAction::RevokeDevice { id } => {
                let Device { id, name, .. } = self.revoke_device(id).await?;
                let notice = self.report_change(format!("Revoked {name} (`{id}`)."), sender);
                Ok(notice.into_iter().chain([self.create_device_panel(sender).await?]).collect())
            }
            RemoteAction::Stop => {
                self.stop_server().await;
                Ok(Vec::from_iter(self.report_change("Remote control is off.".into(), sender)))
            }
        }
    }

    /// Returns `markdown` as a block for a local `sender`. A change that a device made is announced to all
    /// clients instead, because the user at the terminal must know who has access.
    fn report_change(&self, markdown: String, sender: ClientKind) -> Option<OutputBlock> {
        if sender == ClientKind::Local {
            return Some(OutputBlock::Markdown { markdown });
        }
        self.client.send(Request::Announce { markdown });
        None
    }

    async fn create_link(&mut self) -> Result<Vec<OutputBlock>, RemoteError> {
        // Read from disk each time, because users edit these settings just before they type `/remote`.
        let settings_file = self.paths.user_settings();
        let (settings, extensions) = run_blocking(move || tenon_config::load_user(&settings_file)).await;
        let server = match &mut self.server {
            Some(server) => server,
            stopped => {
                stopped.insert(RemoteServer::start(&self.client, &settings.remote_listen, &self.paths).await?)
            }
        };
        let link = server.create_pairing_link(PairingOptions {
            lifetime: Duration::from_mins(LINK_LIFETIME_MINUTES),
            // An unreadable settings file may contain `"remotePairing": "ask"`.
            requires_confirmation: settings.remote_pairing_requires_approval
                || !extensions.unreadable_guards.is_empty(),
        });
        let warnings = extensions
            .diagnostics
            .iter()
            .map(|diagnostic| OutputBlock::Warning { text: diagnostic.to_string() });
        let instructions = OutputBlock::from_markdown(format_instructions(server, &settings.remote_listen));
        // The QR code comes last, so that a small terminal shows all of it.
        let qr_code = render_qr_code(&link);
        let verbatim_blocks = [link].into_iter().chain(qr_code).map(|text| OutputBlock::Verbatim { text });
        Ok(warnings.chain([instructions]).chain(verbatim_blocks).collect())
    }

    async fn create_device_panel(&self, sender: ClientKind) -> Result<OutputBlock, RemoteError> {
        let devices = DeviceStore::new(&self.paths).list_devices().await?;
        let time_zone = run_blocking(TimeZone::system).await;
        let device_rows = devices.iter().map(|device| {
            let is_connected = self.server.as_ref().is_some_and(|server| server.is_connected(device));
            create_device_row(device, is_connected, &time_zone)
        });
        // The session forbids a device to create a link.
        let pairing_row = (sender == ClientKind::Local).then(|| PanelRow {
            label: "Pair a device…".into(),
            style: RowStyle::Muted,
            actions: vec![RowAction { label: "Show a link".into(), command: "/remote".into() }],
            ..PanelRow::default()
        });
        let rows = device_rows.chain(pairing_row).collect();
        Ok(OutputBlock::Panel { panel: Panel { title: "Devices".into(), rows, picker: false } })
    }

    async fn revoke_device(&self, id: String) -> Result<Device, RemoteError> {
        let device = DeviceStore::new(&self.paths).revoke_device(&id).await?;
        if let Some(server) = &self.server {
            server.disconnect_revoked().await;
        }
        device.ok_or(RemoteError::UnknownDevice { id })
    }

    async fn stop_server(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }
}

/// Returns Markdown that explains how a device reaches `server`.
fn format_instructions(server: &RemoteServer, listen: &ListenConfig) -> String {
    let (address, port) = (server.address(), server.address().port());
    let hint = match server.fingerprint() {
        Some(fingerprint) => {
            format!(" The browser will show a certificate warning; the SHA-256 must be `{fingerprint}`.")
        }
        None if listen.url.is_none() => {
            format!(
                " Another device needs `ssh -L {port}:{address} THIS-MACHINE`, or `remoteListen` in your settings."
            )
        }
        None => String::new(),
    };
    format!(
        "Remote control listens on `{address}`. The link pairs one device, within {LINK_LIFETIME_MINUTES} \
         minutes.{hint}"
    )
}

fn create_device_row(device: &Device, is_connected: bool, time_zone: &TimeZone) -> PanelRow {
    let format_time = |time: Timestamp| time_zone.to_datetime(time).strftime("%F %R").to_string();
    let (first_paired, last_paired) = (format_time(device.first_paired), format_time(device.last_paired));
    PanelRow {
        label: format!("{} ({})", device.name, device.id),
        summary: if is_connected { "connected".into() } else { format!("paired {last_paired}") },
        style: if is_connected { RowStyle::Success } else { RowStyle::Plain },
        details: format!("First paired: {first_paired}\nLast paired: {last_paired}"),
        actions: vec![RowAction { label: "Revoke".into(), command: format!("/remote revoke {}", device.id) }],
    }
}

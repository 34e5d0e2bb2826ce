//! The persistent list of paired devices, shared by all of a user's sessions.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_config::{Paths, files};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::Diagnostic;

use crate::random::generate_secret;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub id: String,
    pub name: String,
    pub first_paired: Timestamp,
    pub last_paired: Timestamp,
    /// SHA-256 of the key that identifies a previously paired device. The key alone grants no access.
    key_sha256: String,
}

#[derive(Default, Serialize, Deserialize)]
struct DevicesFile {
    version: u32,
    devices: Vec<Device>,
}

pub struct DeviceStore {
    file: PathBuf,
}

impl DeviceStore {
    pub fn new(paths: &Paths) -> Self {
        Self { file: paths.secrets().join("remote/devices.json") }
    }

    pub async fn list_devices(&self) -> Result<Vec<Device>, Diagnostic> {
        let file = self.file.clone();
        let stored = run_blocking(move || files::read_state::<DevicesFile>(&file)).await?;
        Ok(stored.unwrap_or_default().devices)
    }

    /// Removes and returns the device with the given `id`, if there is one.
    pub async fn revoke_device(&self, id: &str) -> Result<Option<Device>, Diagnostic> {
        let id = id.to_owned();
        self.update_devices(move |devices| devices.extract_if(.., |device| device.id == id).next()).await
    }

    /// Returns the device that has `key`, if any, and updates its `last_paired` time.
    pub(crate) async fn record_pairing(&self, key: &str) -> Result<Option<Device>, Diagnostic> {
        let digest = files::sha256_hex(key);
        self.update_devices(move |devices| {
            let device = devices.iter_mut().find(|device| device.key_sha256 == digest)?;
            device.last_paired = Timestamp::now();
            Some(device.clone())
        })
        .await
    }

    /// Registers a new device. Returns it with its key.
    pub(crate) async fn add_device(&self, name: String) -> Result<(Device, String), Diagnostic> {
        let (key, now) = (generate_secret(), Timestamp::now());
        let key_sha256 = files::sha256_hex(&key);
        let device =
            Device { id: key_sha256[..8].into(), name, first_paired: now, last_paired: now, key_sha256 };
        self.update_devices(|devices| {
            devices.push(device.clone());
            (device, key)
        })
        .await
    }

    async fn update_devices<R: Send + 'static>(
        &self,
        modify: impl FnOnce(&mut Vec<Device>) -> R + Send + 'static,
    ) -> Result<R, Diagnostic> {
        let file = self.file.clone();
        run_blocking(move || {
            files::update_state(&file, |stored: &mut DevicesFile| {
                stored.version = 1;
                modify(&mut stored.devices)
            })
        })
        .await
    }
}

/// Derives a device name from `user_agent`. It is built only from fixed strings, so that untrusted text
/// never reaches the terminal.
pub(crate) fn derive_device_name(user_agent: &str) -> String {
    // A user agent also names the browsers that it derives from, so the order matters.
    let browsers = [
        ("Edg", "Edge"),
        ("SamsungBrowser", "Samsung Internet"),
        ("Firefox", "Firefox"),
        ("FxiOS", "Firefox"),
        ("Chrome", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ];
    let browser = browsers.iter().find(|(token, _)| user_agent.contains(token));
    let browser = browser.map_or("A browser", |(_, name)| name);
    let systems = ["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"];
    let system = systems.iter().find(|system| user_agent.contains(**system));
    system.map_or(browser.into(), |system| format!("{browser} on {system}"))
}

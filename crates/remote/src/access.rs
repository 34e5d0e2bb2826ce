//! Access control for a session: the pending pairing code, and the session tokens issued for such codes.
//!
//! Secrets are stored and compared as SHA-256 digests, so comparison timing reveals nothing about them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use tenon_config::files::sha256_hex;

use crate::{devices::DeviceStore, grant::DeviceGrant, random::generate_secret};

/// The options of a pairing link.
#[derive(Debug, Clone, Copy)]
pub struct PairingOptions {
    pub lifetime: Duration,
    /// Whether the user at the terminal must confirm a new device.
    pub requires_confirmation: bool,
}

pub struct AccessControl {
    pub devices: DeviceStore,
    pairing_code: Mutex<Option<PairingCode>>,
    /// By the SHA-256 of the session token.
    grants: Mutex<HashMap<String, Arc<DeviceGrant>>>,
}

struct PairingCode {
    sha256: String,
    options: PairingOptions,
    /// Uses the wall clock, which keeps advancing while the machine is suspended.
    expires_at: SystemTime,
}

impl AccessControl {
    pub fn new(devices: DeviceStore) -> Self {
        Self { devices, pairing_code: Mutex::default(), grants: Mutex::default() }
    }

    /// Creates and returns a pairing code, which replaces any previous one.
    pub fn create_pairing_code(&self, options: PairingOptions) -> String {
        let code = generate_secret();
        let expires_at = SystemTime::now() + options.lifetime;
        *self.pairing_code.lock().expect("not poisoned") =
            Some(PairingCode { sha256: sha256_hex(&code), options, expires_at });
        code
    }

    /// Consumes the pairing `code`. Returns `None` if it is unknown, already used or expired.
    pub fn redeem_code(&self, code: &str) -> Option<PairingOptions> {
        let mut pending = self.pairing_code.lock().expect("not poisoned");
        let redeemed = pending.take_if(|pending| pending.sha256 == sha256_hex(code))?;
        (SystemTime::now() < redeemed.expires_at).then_some(redeemed.options)
    }

    /// Registers `grant` and returns its session token.
    pub fn issue_token(&self, grant: DeviceGrant) -> String {
        let token = generate_secret();
        self.lock_grants().insert(sha256_hex(&token), Arc::new(grant));
        token
    }

    /// Returns the grant for `token`, or `None` if the token is unknown or its device was revoked.
    pub async fn find_grant(&self, token: &str) -> Option<Arc<DeviceGrant>> {
        let grant = self.lock_grants().get(&sha256_hex(token))?.clone();
        self.disconnect_revoked().await;
        (!grant.revoked.is_cancelled()).then_some(grant)
    }

    /// Cancels the grants of revoked devices. Reads the device list from disk, because another session may
    /// have changed it. If the list is unreadable, all grants are canceled.
    pub async fn disconnect_revoked(&self) {
        // Collected first, because a device that pairs during the read may be missing from its result.
        let grants: Vec<_> = self.lock_grants().values().cloned().collect();
        let devices = self.devices.list_devices().await.unwrap_or_else(|_| {
            tracing::warn!("the device list is unreadable, so all devices are disconnected");
            Vec::new()
        });
        for grant in grants.iter().filter(|grant| devices.iter().all(|device| device.id != grant.device_id)) {
            tracing::debug!(device = grant.device_id, "session token revoked");
            grant.revoked.cancel();
        }
        self.lock_grants().retain(|_, grant| !grant.revoked.is_cancelled());
    }

    pub fn is_connected(&self, device_id: &str) -> bool {
        self.lock_grants().values().any(|grant| grant.device_id == device_id && grant.is_connected())
    }

    fn lock_grants(&self) -> MutexGuard<'_, HashMap<String, Arc<DeviceGrant>>> {
        self.grants.lock().expect("not poisoned")
    }
}

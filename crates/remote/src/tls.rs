//! The self-signed TLS certificate. It is generated once and stored, so a browser must accept it only once.

use std::{error::Error, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use serde::{Deserialize, Serialize};
use tenon_config::{Paths, files};
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_protocol::{Diagnostic, SourceLocation};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

pub struct TlsIdentity {
    pub acceptor: TlsAcceptor,
    /// The certificate's SHA-256 as space-separated hex pairs, as browsers display it.
    pub fingerprint: String,
}

/// The stored certificate and private key, both as base64-encoded DER.
#[derive(Clone, Serialize, Deserialize)]
struct CertificateFile {
    version: u32,
    certificate: String,
    key: String,
}

impl TlsIdentity {
    /// Reads the stored certificate, or generates and stores one. Blocks.
    pub fn load(paths: &Paths) -> Result<Self, Diagnostic> {
        assert_blocking_allowed();
        let file = paths.secrets().join("remote/certificate.json");
        let stored = files::update_state(&file, |stored: &mut Option<CertificateFile>| {
            stored
                .get_or_insert_with(|| {
                    generate_certificate().expect("the fixed certificate parameters are valid")
                })
                .clone()
        })?;
        Self::from_stored(&stored).map_err(|error| {
            SourceLocation::from_file(file)
                .to_diagnostic(format!("this certificate cannot be used: {error}"), "delete the file")
        })
    }

    fn from_stored(stored: &CertificateFile) -> Result<Self, Box<dyn Error>> {
        let certificate = BASE64_STANDARD.decode(&stored.certificate)?;
        let key = PrivatePkcs8KeyDer::from(BASE64_STANDARD.decode(&stored.key)?);
        let digits = files::sha256_hex(&certificate).to_uppercase();
        let pairs: Vec<_> = (0..digits.len()).step_by(2).map(|index| &digits[index..index + 2]).collect();
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        Ok(Self { acceptor: Arc::new(config).into(), fingerprint: pairs.join(" ") })
    }
}

/// Generates a certificate. It contains no IP address, since addresses change; its fingerprint identifies it.
fn generate_certificate() -> Result<CertificateFile, rcgen::Error> {
    let key = KeyPair::generate()?;
    let mut parameters = CertificateParams::new(["localhost".to_owned()])?;
    parameters.distinguished_name.push(DnType::CommonName, "Tenon remote control");
    parameters.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    let certificate = BASE64_STANDARD.encode(parameters.self_signed(&key)?.der());
    Ok(CertificateFile { version: 1, certificate, key: BASE64_STANDARD.encode(key.serialize_der()) })
}

//! TLS configuration. Loading the system's root certificates takes milliseconds and fails on systems that
//! have none, so it is deferred until the first HTTPS connection.

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use rustls_platform_verifier::Verifier;
use tenon_platform::blocking::run_blocking;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
static PLATFORM_VERIFIER: LazyLock<Result<Verifier, Error>> = LazyLock::new(|| {
    let started_at = Instant::now();
    let verifier = Verifier::new(PROVIDER.clone());
    tracing::debug!(is_ok = verifier.is_ok(), duration = ?started_at.elapsed(), "loaded the root certificates");
    verifier
});

/// Loads the root certificates on the blocking thread pool, so that a handshake does not have to.
pub async fn load_root_certificates() {
    if LazyLock::get(&PLATFORM_VERIFIER).is_none() {
        run_blocking(|| _ = LazyLock::force(&PLATFORM_VERIFIER)).await;
    }
}

pub fn build_client_config() -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default TLS versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(LazyPlatformVerifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

fn get_platform_verifier() -> Result<&'static Verifier, Error> {
    PLATFORM_VERIFIER.as_ref().map_err(Clone::clone)
}

#[derive(Debug)]
struct LazyPlatformVerifier;

impl ServerCertVerifier for LazyPlatformVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        get_platform_verifier()?.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        get_platform_verifier()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        get_platform_verifier()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

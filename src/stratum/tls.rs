//! TLS, and whom to trust with it. Nothing here can switch verification off.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, crypto,
};

use super::{PoolUrl, Stream, pinned_key};
use crate::text::printable;

/// Which certificates a pool may show.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// Mozilla's roots, built in, so that no file of the system's is needed.
    Public,
    Authority(Arc<RootCertStore>),
    /// This certificate and no other, whatever its names and dates.
    Pinned(Fingerprint),
}

/// The SHA-256 of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(crate) fn of(certificate: &[u8]) -> Fingerprint {
        let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
        Fingerprint(bytemuck::pod_read_unaligned(digest.as_ref()))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.replace(':', ""), &mut bytes)
            .map_err(|_| "expected a SHA-256 fingerprint: 64 hex digits, with or without colons")?;
        Ok(Fingerprint(bytes))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl Trust {
    /// Trusts the authorities in a PEM file's content, and no others.
    pub(crate) fn authority(pem: &[u8]) -> Result<Trust, String> {
        let certificates = CertificateDer::pem_slice_iter(pem);
        let mut roots = RootCertStore::empty();
        let (added, _ignored) = roots.add_parsable_certificates(certificates.flatten());
        if added == 0 {
            return Err("it holds no certificate in PEM form".into());
        }
        Ok(Trust::Authority(roots.into()))
    }

    pub(super) async fn secure(&self, url: &PoolUrl, stream: Stream) -> Result<Stream, String> {
        let name =
            ServerName::try_from(url.address.host.clone()).map_err(|error| error.to_string())?;
        let plain_scheme = if url.http { "http" } else { "stratum+tcp" };
        let config = self.config().map_err(|error| error.to_string())?;
        match TlsConnector::from(Arc::new(config)).connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(Error::General(explanation)) => explanation.clone(),
                _ => {
                    format!(
                        "TLS failed ({error}); if this port is not for TLS, use {plain_scheme}://"
                    )
                }
            }),
        }
    }

    fn config(&self) -> Result<ClientConfig, Box<dyn std::error::Error>> {
        // The provider with post-quantum key exchange is far heavier to build and to ship.
        #[allow(deprecated)]
        let provider = Arc::new(crypto::ring::default_provider());
        let roots = match self {
            Trust::Authority(roots) => roots.clone(),
            _ => Arc::new(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() }),
        };
        let usual = WebPkiServerVerifier::builder_with_provider(roots, provider.clone()).build()?;
        let pin = if let Trust::Pinned(pin) = self { Some(*pin) } else { None };
        let algorithms = provider.signature_verification_algorithms;
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { usual, pin, algorithms }))
            .with_no_client_auth())
    }
}

/// The usual verifier, but for pins, and for errors that say what to do.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    pin: Option<Fingerprint>,
    algorithms: crypto::WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let seen = Fingerprint::of(certificate);
        match self.pin {
            Some(pin) if pin == seen => Ok(ServerCertVerified::assertion()),
            Some(pin) => Err(Error::General(format!(
                "its certificate is {seen}, not the pinned {pin}; ask the pool whether it changed"
            ))),
            None => {
                let verified =
                    self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now);
                verified.map_err(|error| {
                    Error::General(format!(
                        "its certificate is not trusted ({}); name its authority with --tls-ca \
                         (SSL_CERT_FILE is not read), \
                         or confirm it with the pool and add --tls-fingerprint {seen}",
                        printable(&error.to_string())
                    ))
                })
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.pin {
            Some(_) => pinned_key::verify_tls12(message, certificate, signature, &self.algorithms),
            None => self.usual.verify_tls12_signature(message, certificate, signature),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.pin {
            Some(_) => pinned_key::verify_tls13(message, certificate, signature, &self.algorithms),
            None => self.usual.verify_tls13_signature(message, certificate, signature),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

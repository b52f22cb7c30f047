//! Checks a handshake's signature against the key of a pinned certificate.
//!
//! The usual parser refuses old and odd certificates, such as those of X.509 version 1 that many
//! pools' guides produce. A pin vouches for the whole certificate, so only its key is read here.

use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::SubjectPublicKeyInfoDer;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error};

/// Serial number, signature algorithm, issuer, validity and subject.
const FIELDS_BEFORE_KEY: usize = 5;
/// The tag of the version, a field that version 1 leaves out.
const VERSION_TAG: u8 = 0xa0;

fn fields_of(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_ber(sequence, |reader| reader.collect_sequence_of(|field| field.read_der())).ok()
}

pub(super) fn public_key(certificate: &[u8]) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let find = || {
        let fields = fields_of(fields_of(certificate)?.first()?)?;
        let is_version = |field: &Vec<u8>| field.first() == Some(&VERSION_TAG);
        fields.into_iter().skip_while(is_version).nth(FIELDS_BEFORE_KEY)
    };
    Ok(find().ok_or(CertificateError::BadEncoding)?.into())
}

pub(super) fn verify_tls13(
    message: &[u8],
    certificate: &[u8],
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let key = public_key(certificate)?;
    crypto::verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
}

/// In TLS 1.2 a scheme does not name the curve, so each algorithm that it may mean is tried.
pub(super) fn verify_tls12(
    message: &[u8],
    certificate: &[u8],
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let key = public_key(certificate)?;
    let key = webpki::RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
    let schemes = algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
    let mut candidates = schemes.flat_map(|(_, algorithms)| algorithms.iter());
    if candidates
        .any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok())
    {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

//! TLS, SOCKS5 and IPv6.

use std::process::Command;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{ServerConfig, SupportedProtocolVersion, crypto};

use crate::harness::*;

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn fingerprint(certificate: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, certificate))
}

/// A server that shows `certificate` and signs with `key`, whether or not they belong together.
fn tls_config(
    certificate: &CertificateDer<'static>,
    key: &KeyPair,
    version: &'static SupportedProtocolVersion,
) -> ServerConfig {
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[allow(deprecated)] // As in the client, the provider is ring.
    let signer = crypto::ring::default_provider().key_provider.load_private_key(key).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.clone()], signer));
    #[allow(deprecated)]
    let builder = ServerConfig::builder_with_protocol_versions(&[version]);
    builder.with_no_client_auth().with_cert_resolver(Arc::new(identity))
}

/// Puts TLS in front of `pool`, for as long as the runtime lives.
fn tls_front(runtime: &Runtime, pool: &str, config: ServerConfig) -> String {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let pool = pool.to_owned();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let acceptor = acceptor.clone();
            let pool = pool.clone();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(
                    &mut acceptor.accept(stream).await?,
                    &mut TcpStream::connect(pool).await?,
                )
                .await
            });
        }
    });
    address
}

#[test]
fn tls_is_verified_unless_the_user_says_whom_to_trust() {
    let runtime = runtime();
    let (_pool, pool) = easy_pool("-a ethash");
    let miner = |address: &str, more: &str| {
        cpu_miner(&format!("-a ethash -o stratum+ssl://{address} -u W {more}"))
    };

    // Marked as an authority, as `openssl req -x509` does.
    let mut params = CertificateParams::new(["authority.example".to_string()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let self_signed =
        tls_front(&runtime, &pool, tls_config(authority.der(), authority.key(), &TLS13));
    let mut distrustful = warpick(&format!("-d cpu -a ethash -o stratum+ssl://{self_signed} -u W"));
    let pin =
        Process::start(distrustful.env("SSL_NOVERIFY", "1")).says("and add --tls-fingerprint ", 1);
    assert_eq!(pin, fingerprint(authority.der()));
    miner(&self_signed, &format!("--tls-fingerprint {pin}")).says("share accepted", 1);
    miner(&self_signed, &format!("--tls-fingerprint {}", "0".repeat(64))).says("not the pinned", 1);

    let key = KeyPair::generate().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();
    for (name, expected) in [("127.0.0.1", "share accepted"), ("other.example", "is not trusted")] {
        let params = CertificateParams::new([name.to_string()]).unwrap();
        let issued = params.signed_by(&key, &authority).unwrap();
        let address = tls_front(&runtime, &pool, tls_config(issued.der(), &key, &TLS13));
        miner(&address, &format!("--tls-ca {}", file.path().display())).says(expected, 1);
    }

    let on_a_plain_port = miner(&pool, "");
    on_a_plain_port.says("if this port is not for TLS", 1);
    assert!(!on_a_plain_port.log().contains("connected to"));
}

/// The certificate without its version and its extensions, which makes it one of X.509 version 1.
fn as_version_1(certificate: &[u8]) -> CertificateDer<'static> {
    let split = |der: &[u8]| {
        yasna::parse_der(der, |sequence| sequence.collect_sequence_of(|item| item.read_der()))
            .unwrap()
    };
    let join = |items: &[Vec<u8>]| {
        yasna::construct_der(|writer| {
            writer.write_sequence(|sequence| {
                items.iter().for_each(|item| sequence.next().write_der(item))
            })
        })
    };
    let mut parts = split(certificate);
    parts[0] = join(&split(&parts[0])[1..7]);
    join(&parts).into()
}

#[test]
fn a_pin_works_for_any_certificate_whose_key_signs_the_handshake() {
    let runtime = runtime();
    let (_pool, pool) = easy_pool("-a ethash");
    let key = KeyPair::generate().unwrap();
    let other_key = KeyPair::generate().unwrap();
    let modern = CertificateParams::new(["pool.example".to_string()]).unwrap().self_signed(&key);
    let certificate = as_version_1(modern.unwrap().der());
    let pin = fingerprint(&certificate);

    for version in [&TLS12, &TLS13] {
        for (signer, expected) in [(&key, "connected to"), (&other_key, "BadSignature")] {
            let address = tls_front(&runtime, &pool, tls_config(&certificate, signer, version));
            let url = format!("stratum+ssl://{address}");
            cpu_miner(&format!("-a ethash -o {url} -u W --tls-fingerprint {pin}"))
                .says(expected, 1);
        }
    }
}

#[test]
#[ignore = "needs microsocks; .ci/run installs it"]
fn a_socks5_proxy_with_a_login_carries_stratum_and_http() {
    let port = free_port();
    let (_pool, address) = easy_pool("-a ethash");
    let proxy = Process::start(Command::new("microsocks").args([
        "-i",
        "127.0.0.1",
        "-u",
        "me",
        "-P",
        "p@ss",
        "-p",
        &port.to_string(),
    ]));
    wait_for_port(port);
    let address = address.replace("127.0.0.1", "localhost");
    let miner = |scheme, password| {
        cpu_miner(&format!(
            "-a ethash -o {scheme}://{address} -u W --proxy socks5://me:{password}@127.0.0.1:{port}"
        ))
    };
    miner("stratum+tcp", "p%40ss").says("share accepted", 3);
    miner("http", "p%40ss").says("share accepted", 3);
    miner("stratum+tcp", "wrong").says("the proxy at", 1);
    proxy.says("connected to localhost:", 1);
}

#[test]
#[ignore = "needs IPv6 on loopback; .ci/run runs it"]
fn ipv6_addresses_work() {
    let pool =
        Process::start(&mut warpick("pool -a ethash --height 1 --difficulty 10 --listen [::1]:0"));
    cpu_miner(&format!("-a ethash -o stratum+tcp://[::1]:{} -u W", pool.says("[::1]:", 1)))
        .says("share accepted", 1);
}

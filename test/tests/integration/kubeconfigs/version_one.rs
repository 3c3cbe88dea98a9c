//! Makes a certificate of X.509 version 1, as MicroK8s issues them. Neither rcgen nor a recent OpenSSL will.

use std::path::Path;

use base64::prelude::*;
use olm_runtime::pki;
use rustls::SignatureScheme;

const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;
/// The tags of the two fields that version 1 lacks.
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

/// One DER element.
struct Element<'a> {
    tag: u8,
    content: &'a [u8],
}

/// Signs a certificate again without those fields, by the CA in a control plane's folder.
pub fn reissue(pem: &str, folder: &Path) -> String {
    let der = pki::certificates(pem).unwrap().remove(0);
    let parts = split(split(&der)[0].content);
    let [signed, algorithm, _] = &parts[..] else { panic!("a certificate has three parts") };

    let mut fields = split(signed.content);
    fields.retain(|field| ![VERSION, EXTENSIONS].contains(&field.tag));
    let content: Vec<u8> = fields.iter().flat_map(|field| encode(field.tag, field.content)).collect();
    let signed = encode(SEQUENCE, &content);

    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let ca = pki::certified_key(&read("ca.crt"), &read("ca.key")).unwrap();
    let signer = ca.key.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256]).unwrap();
    // A bit string begins with the number of its unused bits.
    let signature = [vec![0], signer.sign(&signed).unwrap()].concat();

    let parts = [signed, encode(algorithm.tag, algorithm.content), encode(BIT_STRING, &signature)];
    let text = BASE64_STANDARD.encode(encode(SEQUENCE, &parts.concat()));
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
}

fn split(mut der: &[u8]) -> Vec<Element<'_>> {
    let mut elements = Vec::new();

    while let [tag, rest @ ..] = der {
        let (length, rest) = match rest {
            [0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            [0x81, length, rest @ ..] | [length, rest @ ..] => ((*length).into(), rest),
            [] => panic!("an element has no length"),
        };

        let (content, following) = rest.split_at(length.into());
        elements.push(Element { tag: *tag, content });
        der = following;
    }
    elements
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };

    [&head, content].concat()
}

//! A package's picture, as CSVs and `olm.package` documents hold it.

use base64::prelude::*;
use olm_api::Json;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Icon {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl Icon {
    /// `None` for one that is absent, empty or no picture.
    pub fn decode(stated: &Value) -> Option<Self> {
        let media_type = stated.text("/mediatype");
        let base64 = stated.text("/base64data").replace(char::is_whitespace, "");
        let bytes = BASE64_STANDARD.decode(base64).ok()?;

        if bytes.is_empty() || !media_type.starts_with("image/") {
            return None;
        }
        Some(Self { media_type: media_type.into(), bytes })
    }

    /// The picture in a URL of the form `data:image/png;base64,…`.
    pub fn of_data_url(url: &str) -> Option<Self> {
        let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;

        Self::decode(&json!({"base64data": base64, "mediatype": media_type}))
    }

    /// Tells the kind of a picture by its content, since servers often call an SVG plain text.
    pub fn of_file(bytes: Vec<u8>) -> Option<Self> {
        let has = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();

        let media_type = match bytes.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, ..] => "image/jpeg",
            [b'G', b'I', b'F', ..] => "image/gif",
            _ if has("<svg") && !has("<html") => "image/svg+xml",
            _ => return None,
        };
        Some(Self { media_type: media_type.into(), bytes })
    }

    pub fn of_csv(csv: &Value) -> Option<Self> {
        Self::decode(&csv["spec"]["icon"][0])
    }

    pub fn to_json(&self) -> Value {
        json!({"base64data": BASE64_STANDARD.encode(&self.bytes), "mediatype": self.media_type})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_picture_is_an_icon() {
        let cases = [
            ("PHN2\n Zy8+", "image/svg+xml", Some(b"<svg/>".to_vec())),
            ("", "image/png", None),
            ("not base64!", "image/png", None),
            ("PHN2Zy8+", "text/html", None),
        ];

        for (base64, media_type, expected) in cases {
            let icon = Icon::decode(&json!({"base64data": base64, "mediatype": media_type}));
            assert_eq!(icon.map(|icon| icon.bytes), expected, "{base64} {media_type}");
        }
    }
}

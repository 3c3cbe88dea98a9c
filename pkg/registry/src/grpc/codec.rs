//! Protocol buffers, with a limit on how many fields a message may have.
//!
//! An empty item of a repeated field takes two bytes on the wire and up to a hundred in memory. In this API only the
//! outermost message of an answer has repeated fields, so only its fields are counted.

use std::marker::PhantomData;

use prost::{
    DecodeError, Message,
    bytes::Buf,
    encoding::{DecodeContext, decode_key, skip_field},
};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder},
};
use tonic_prost::ProstCodec;

const MAX_FIELDS: usize = 100_000;

#[derive(Debug, Clone, thiserror::Error)]
#[error("a message has more than the limit of {MAX_FIELDS} fields")]
pub(super) struct TooManyFields;

fn has_too_many_fields(mut message: &[u8]) -> Result<bool, DecodeError> {
    for _ in 0..MAX_FIELDS {
        if message.is_empty() {
            break;
        }
        let (tag, wire_type) = decode_key(&mut message)?;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
    }
    Ok(!message.is_empty())
}

pub(super) struct Limited<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> Default for Limited<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Message + 'static, Received: Message + Default + 'static> Codec for Limited<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = <ProstCodec<Sent, Received> as Codec>::Encoder;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<Sent, Received>::new().encoder()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent, Received: Message + Default> Decoder for Limited<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Received>, Status> {
        let malformed = |error: DecodeError| Status::internal(error.to_string());
        let message = buffer.copy_to_bytes(buffer.remaining());

        if has_too_many_fields(&message).map_err(malformed)? {
            return Err(Status::from_error(TooManyFields.into()));
        }
        Received::decode(message).map(Some).map_err(malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grpc::api;

    #[test]
    fn the_items_of_a_repeated_field_count() {
        let with_skips = |count| api::Bundle { skips: vec![String::new(); count], ..Default::default() };

        assert_eq!(has_too_many_fields(&with_skips(MAX_FIELDS).encode_to_vec()), Ok(false));
        assert_eq!(has_too_many_fields(&with_skips(MAX_FIELDS + 1).encode_to_vec()), Ok(true));
    }
}

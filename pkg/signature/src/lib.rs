//! Signature policies, and cosign's keys and signatures, with no I/O.

//! Sources of one image share its catalog in memory.

use std::sync::Arc;

use olm_registry::Credentials;
use olm_test::block_on;

use super::{Puller, stocked_registry};

#[test]
fn one_image_is_in_memory_once_for_each_login() {
    let registry = stocked_registry();
    let puller = Puller::personal();
    let image = format!("{}/sample/catalog:latest", registry.host);

    let by_tag = puller.catalog(&image, None).unwrap();
    let by_digest = puller.catalog(&format!("{}/sample/catalog@{}", registry.host, by_tag.digest), None).unwrap();
    assert!(Arc::ptr_eq(&by_tag.catalog, &by_digest.catalog));

    let no_login = Credentials::default();
    let anonymous = block_on(puller.images.catalog(&image.parse().unwrap(), "", &no_login, None)).unwrap();
    assert!(!Arc::ptr_eq(&by_tag.catalog, &anonymous.catalog));

    // The last source takes the catalog with it.
    let catalog = Arc::downgrade(&by_tag.catalog);
    drop((by_tag, by_digest));
    assert!(catalog.upgrade().is_none());
}

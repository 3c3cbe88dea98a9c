//! Opens repositories, each with its own logins.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use olm_registry::{Credentials, Images, Reference, Remote, manifest::Digest};

use super::{Error, Result, Transfer};

pub(super) struct Registries<'a> {
    images: &'a Images,
    is_dry_run: bool,
    find_logins: &'a dyn Fn(&Reference) -> Credentials,
    /// By repository. Finding logins may start a credential helper, which is slow.
    logins: RefCell<HashMap<String, Credentials>>,
    pushed_to: RefCell<HashMap<String, Rc<Remote<'a>>>>,
}

impl<'a> Registries<'a> {
    pub(super) fn new(images: &'a Images, transfer: &Transfer<'a>) -> Self {
        Self {
            images,
            is_dry_run: transfer.is_dry_run,
            find_logins: transfer.logins,
            logins: RefCell::default(),
            pushed_to: RefCell::default(),
        }
    }

    /// An image's digest, and the registry or mirror that has it.
    pub(super) async fn locate(&self, image: &Reference) -> Result<(Remote<'a>, Digest)> {
        // Each login names its host, so those of the mirrors and the registry can be kept together.
        let mut credentials = Credentials::default();
        for location in self.images.locations(image) {
            credentials.extend(self.logins_for(&location));
        }

        Ok(self.images.locate(image, &credentials).await?)
    }

    /// The repository of a name at the destination. Each is opened once.
    pub(super) fn to_push(&self, name: &Reference) -> Result<Rc<Remote<'a>>> {
        if let Some(remote) = self.pushed_to.borrow().get(&name.name()) {
            return Ok(remote.clone());
        }

        let open = if self.is_dry_run { Images::remote_to_preview } else { Images::remote };
        let remote = Rc::new(open(self.images, name, &self.logins_for(name)).map_err(Error::Destination)?);

        self.pushed_to.borrow_mut().insert(name.name(), remote.clone());
        Ok(remote)
    }

    fn logins_for(&self, image: &Reference) -> Credentials {
        self.logins.borrow_mut().entry(image.name()).or_insert_with(|| (self.find_logins)(image)).clone()
    }
}

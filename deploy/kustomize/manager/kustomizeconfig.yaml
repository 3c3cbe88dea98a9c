# Makes an `images` entry, here or in any overlay, rewrite OLM_SELF_IMAGE along with the container's image.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value

//! The daemon beside other writers: admission plugins, autoscalers and providers' controllers.

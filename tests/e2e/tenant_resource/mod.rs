//! The TenantResource module.

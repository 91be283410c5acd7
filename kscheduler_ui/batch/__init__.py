"""The pages of gangs and of tenants' quotas."""

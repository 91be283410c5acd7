"""Situations for the real Karpenter, and how its answers compare with ours."""

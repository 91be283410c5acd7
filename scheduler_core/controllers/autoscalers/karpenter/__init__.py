"""Karpenter's provisioning. It decides what is launched; only the engine decides what then fits."""

from scheduler_core.controllers.autoscalers.karpenter.packing import scale_up

__all__ = ["scale_up"]

"""Simulated channels. Most training speakers have one session, so without these a model learns microphones.

Every trainer, and calibration, draws its channels here. All signals are 16 kHz mono.
"""

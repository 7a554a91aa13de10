"""Do two recordings share a speaker?"""

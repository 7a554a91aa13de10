"""Which language is spoken?"""

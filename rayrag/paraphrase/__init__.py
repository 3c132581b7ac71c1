"""The HLPC study: detection under human and LLM paraphrase."""

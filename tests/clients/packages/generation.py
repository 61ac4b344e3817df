"""Continues a text with a decoder whose past and present share a buffer, and with one whose cache grows."""

import onnxruntime_genai as genai


def run(folder):
    model = genai.Model(folder)
    tokenizer = genai.Tokenizer(model)
    texts = []
    for shares_buffer in (True, False):
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=40, past_present_share_buffer=shares_buffer)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(tokenizer.encode("The ortolan is"))
        while not generator.is_done():
            generator.generate_next_token()
        texts.append(tokenizer.decode(generator.get_sequence(0)))
    return texts

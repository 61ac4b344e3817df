/* The ABI header is valid C, and a C program can load a model with it. */
#include <ortolan/abi.h>

int main(int argc, char** argv) {
  const OrtApi* api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env = NULL;
  OrtSession* session = NULL;
  size_t inputs = 0;
  if (argc != 2 || api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "c", &env) || api->CreateSession(env, argv[1], NULL, &session) ||
      api->SessionGetInputCount(session, &inputs)) {
    return 1;
  }
  api->ReleaseSession(session);
  api->ReleaseEnv(env);
  return inputs == 1 ? 0 : 1;
}

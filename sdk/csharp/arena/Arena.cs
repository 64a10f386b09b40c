// Plays arena in a window, with a token from match.join. The arrow keys move and turn, and Space fires.
using System;
using System.Runtime.InteropServices;
using System.Threading;
using Tickmesh;
using static Sdl;

static unsafe class Arena
{
    const int Player = 1, Bullet = 2, HealthPack = 3, Cloak = 4; // kinds of entities
    const int Pixels = 640;
    const float Scale = Pixels / (20 * 1024f), Half = 640 * Scale;

    static IntPtr renderer;

    static void Square(float x, float y, float half, byte r, byte g, byte b)
    {
        SDL_SetRenderDrawColor(renderer, r, g, b, 255);
        SDL_RenderFillRectF(renderer, new Rect(x - half, y - half, 2 * half, 2 * half));
    }

    static void Draw(in Drawn e, bool own)
    {
        var (x, y, health) = ((float)e.X * Scale, Pixels - (float)e.Y * Scale, e.State.Field(0)); // the game's y points up
        if (e.State.Kind == Bullet) Square(x, y, 3, 255, 220, 90);
        if (e.State.Kind == HealthPack) Square(x, y, 8, 90, 220, 120);
        if (e.State.Kind == Cloak) Square(x, y, 8, 180, 130, 255);
        if (e.State.Kind != Player || health == 0) return;
        if (own) Square(x, y, Half, 70, 160, 255);
        else Square(x, y, Half, 240, 90, 80);
        var (sin, cos) = MathF.SinCos((float)e.Angle);
        SDL_SetRenderDrawColor(renderer, 255, 255, 255, 255);
        SDL_RenderDrawLineF(renderer, x, y, x + 1.5f * Half * cos, y - 1.5f * Half * sin);
        SDL_RenderFillRectF(renderer, new Rect(x - Half, y - Half - 7, Half * health / 50, 3));
    }

    static bool WantsToQuit()
    {
        uint* polled = stackalloc uint[14];
        while (SDL_PollEvent(polled) != 0)
        {
            if (*polled == Quit) return true;
        }
        return false;
    }

    static void Steer(Client client)
    {
        byte* down = SDL_GetKeyboardState(null);
        client.Input(down[Space], stackalloc[] { (byte)(50 * (down[Up] - down[Down])), (byte)0, (byte)(4 * (down[Left] - down[Right])) });
    }

    static int Main(string[] args)
    {
        if (args.Length != 1) return Fail("usage: arena TOKEN");
        if (SDL_Init(Video) != 0 || SDL_CreateWindowAndRenderer(Pixels, Pixels, 0, out _, out renderer) != 0)
            return Fail($"no window opens: {Marshal.PtrToStringUTF8(SDL_GetError())}");
        using var client = new Client(args[0]);
        client.GameEvent += (uint tick, in GameEvent e) =>
        {
            if (e.Seq > 0) Console.WriteLine($"{e.Kind} {e.Player}");
        };
        while (client.Update() && !WantsToQuit())
        {
            Steer(client);
            SDL_SetRenderDrawColor(renderer, 20, 24, 32, 255);
            SDL_RenderClear(renderer);
            ushort seat = client.Status.Seat;
            foreach (ref readonly var e in client.View) Draw(e, e.State.IsAvatar && e.State.Owner == seat);
            SDL_RenderPresent(renderer);
            Thread.Sleep(16);
        }
        SDL_Quit();
        return client.Error is { Code: not Code.Ended } error ? Fail(error.Message) : 0;
    }

    static int Fail(string message)
    {
        Console.Error.WriteLine(message);
        return 1;
    }
}
